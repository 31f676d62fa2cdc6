"""Predictions and fits, as users see them."""
