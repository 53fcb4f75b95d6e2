"""The shape of the seabed."""
