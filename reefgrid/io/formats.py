"""File extensions, by the reader that they call for."""

DELIMITED = (".csv", ".tsv", ".txt", ".tab")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".geoparquet")
VECTORS = (".gpkg", ".geojson", ".json", ".shp", ".fgb", ".kml")
TABLES = DELIMITED + WORKBOOKS + PARQUET + VECTORS
# What a folder of tiles is searched for.
TILES = (".tif", ".tiff", ".asc", ".bag", ".nc", ".nc4", ".grd", ".img", ".bil", ".flt")
# What GIS programs keep beside a raster.
SIDECARS = (".aux.xml", ".ovr", ".msk", ".vat.dbf", ".vat.cpg", ".tfw", ".prj", ".qml", ".xml")
ZARR_MARKERS = ("zarr.json", ".zgroup")
