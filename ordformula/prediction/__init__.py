"""Predictions, effects and means, with their errors."""
