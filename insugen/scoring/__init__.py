"""Scores of a model, or of its results, against labelled photos."""
