"""A synthetic reef, with a catalog that runs the whole job on it."""
