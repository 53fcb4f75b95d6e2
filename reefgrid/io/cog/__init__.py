"""Cloud-Optimized GeoTIFFs: workers compress blocks, and one writer lays out the file."""
