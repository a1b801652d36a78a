"""The built-in recipes, as package data."""
