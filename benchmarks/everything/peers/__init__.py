"""Plain scripts that hold everything in memory and import only what they use."""
