"""Several fits in one table."""

side_by_side = None
