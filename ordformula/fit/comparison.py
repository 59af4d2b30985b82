"""Comparing fits."""

anova = compare_families = None
