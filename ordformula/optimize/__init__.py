"""Maximization of a function of a vector. It knows no statistics."""
