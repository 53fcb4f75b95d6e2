"""Fitting models to surveys, validating them, and mapping their predictions."""
