"""The local page for looking at labels and correcting them. See docs/review.md."""
