"""Spatial statistics and classes."""
