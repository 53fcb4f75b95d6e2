"""Reshaping tables, so that a study needs no script before it."""
