"""Regression for ordered and other categorical responses."""
