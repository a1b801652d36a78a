"""The data commands as functions, and the one runner that serves them."""
