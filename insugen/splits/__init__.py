"""Duplicates, the groups that they form, and splits that keep each group on one side."""
