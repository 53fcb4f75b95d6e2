# The seascape of one bathymetry: terrain at two scales, benthic zones, distance to land, and where
# rugged ground clusters.
#
# Data: GEBCO 2020 at 15 arc seconds around the Mariana Islands, and the Benthic Terrain Modeler's
# example dictionary, which was made for Fagatele Bay. It calls hollows crests and deep water
# shallow here, so it shows only the method. For your own seabed, give `--set seabed=...` and a
# dictionary for that place.

vars:
  data: ../data
  out: ../out/seascape
  seabed: ${data}/seabed/marianas_gebco2020_15s.nc

for:
  index: [slope, aspect, northness, curvature, rugosity, slope_of_slope, slope_of_aspect, hillshade]
  wide: [slope, curvature, roughness]

sources:
  seabed: {path: "${seabed}", positive: up}
  dictionary: ${data}/btm/fagatelebay.csv

steps:
  ${index}: {op: "${index}", elevation: seabed}
  ${wide}_9x9: {op: "${wide}", elevation: seabed, size: 9}

  broad_bpi: {op: bpi, elevation: seabed, inner: 10, outer: 30}
  fine_bpi: {op: bpi, elevation: seabed, inner: 5, outer: 10}
  broad: {op: standardised_bpi, bpi: broad_bpi}
  fine: {op: standardised_bpi, bpi: fine_bpi}
  zones:
    {op: benthic_zones, dictionary: dictionary, broad_bpi: broad, fine_bpi: fine, slope: slope, elevation: seabed}
  zone_areas: {op: class_areas, raster: zones}

  # Where a survey leaves the land out, this also counts what was not surveyed.
  land: {op: calc, expression: "fill(seabed, 1) > 0", inputs: [seabed]}
  distance_to_land: {op: distance, to: land}
  rugged_spots: {op: getis_ord, data: rugosity, radius: 5, output: classes}

outputs:
  ${index}: ${out}/${index}.tif
  ${wide}_9x9: ${out}/${wide}_9x9.tif
  broad_bpi: ${out}/broad_bpi.tif
  zones: ${out}/zones.tif
  zone_areas: ${out}/zone_areas.csv
  distance_to_land: ${out}/distance_to_land.tif
  rugged_spots: ${out}/rugged_spots.tif
