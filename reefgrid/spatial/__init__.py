"""General operations on rasters: in time, cell by cell, between grids and at points."""
