"""Sources of rows that are not in memory."""
