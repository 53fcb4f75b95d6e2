"""Operations along time, for any raster."""
