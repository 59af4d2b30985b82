"""Estimators: each ends in a frozen Estimate."""
