"""Reading rasters: each format describes a file, and `series` joins files into a layer."""
