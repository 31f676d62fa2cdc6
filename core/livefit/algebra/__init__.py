"""Least squares from running sums."""
