"""A model pooled over the fits to multiply imputed tables."""
