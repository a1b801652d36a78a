"""The data commands and `predict`, a module each."""
