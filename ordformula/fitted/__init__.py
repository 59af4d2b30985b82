"""The fitted model as plain data."""
