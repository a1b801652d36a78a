"""From a box to an outline, and from an outline to magenta and back."""
