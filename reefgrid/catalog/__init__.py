"""Catalogs: reading, checking and running a graph of calls to the public functions."""
