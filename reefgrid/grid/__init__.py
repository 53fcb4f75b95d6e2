"""Where and when a raster's cells are, and what their values mean. Holds no cells."""
