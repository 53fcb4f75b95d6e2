"""How a raster should look, for GIS programs and for figures alike."""
