"""Writing results to files, in the format that each path's extension names."""
