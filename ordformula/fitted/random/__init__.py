"""Random terms: their description, and the effects of their groups."""
