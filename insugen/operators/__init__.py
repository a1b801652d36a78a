"""Operators, which draw random values, the plain transforms that they give, and recipes."""
