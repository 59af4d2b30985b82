"""Weighted least squares on response functions (Grizzle, Starmer and Koch 1969)."""
