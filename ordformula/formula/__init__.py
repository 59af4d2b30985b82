"""Formulas and data."""
