"""Tests, intervals and checks on a fitted model."""
