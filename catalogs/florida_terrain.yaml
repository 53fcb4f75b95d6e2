# The chance of bleaching along south-east Florida's reef tract, from terrain alone.
#
# This shows the whole chain on real data. It is not a finding: bleaching follows the year's heat,
# which terrain cannot know, and metrics.csv shows how little skill is left on held-out sites.
#
# Data: NOAA NCCOS's 50 m reef depth grid, and Florida Reef Resilience Program surveys (BCO-DMO
# dataset 773466). Most surveys are in the Keys, off this grid, and drop out.

vars:
  data: ../data
  out: ../out/florida_terrain

sources:
  seabed: {path: "${data}/seabed/florida_sefl_50m_utm17n.tif", units: m}
  surveys: {path: "${data}/surveys/florida_frrp.csv", x: Longitude_Degrees, y: Latitude_Degrees, time: Date}

steps:
  slope: {op: slope, elevation: seabed}
  aspect: {op: aspect, elevation: seabed}
  rugosity: {op: rugosity, elevation: seabed}
  tri: {op: tri, elevation: seabed}
  training: {op: sample, points: surveys, rasters: [seabed, slope, rugosity, tri]}
  forest:
    op: fit
    data: training
    method: random_forest
    response: Percent_Bleaching > 0.1
    predictors: [seabed, slope, rugosity, tri]
    min_leaf: 5
  probability: {op: predict, model: forest, inputs: [seabed, slope, rugosity, tri]}

outputs:
  slope: ${out}/slope.tif
  aspect: ${out}/aspect.tif
  rugosity: ${out}/rugosity.tif
  probability: ${out}/probability.tif
  training: ${out}/training.gpkg
  forest: ${out}/forest.rgm
  forest.metrics: ${out}/metrics.csv
  forest.importance: ${out}/importance.csv
