"""Fits to a Dask frame. Scans of the partitions fix the levels and bases; then each step is one pass."""
