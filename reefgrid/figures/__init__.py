"""Maps and charts, for the report, for PNG files and for Python."""
