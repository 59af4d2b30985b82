"""The estimators: what each maximizes, its starting values, and its stages."""
