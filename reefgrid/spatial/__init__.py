"""General operations on rasters: cell by cell, between grids, at points and in zones."""
