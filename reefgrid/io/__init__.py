"""Reading rasters and tables, and writing files."""
