# From sea temperature, bathymetry and surveys to a map of bleaching risk.
#
# All the data in data/ is SYNTHETIC: the reef, its two summers and its surveys are made up.
# Run this with `reefgrid run catalog.yaml`, then point the sources at your own files.

vars:                  # used below as ${data}; override with --set data=/my/folder
  data: data           # paths are relative to this file
  out: out

# region: [154.03, -15.15, 154.12, -15.05]    # west, south, east, north: crops the maps

sources:
  sst: {path: "${data}/sst/*.nc"}                            # daily, 1 km, in kelvin
  mmm: {path: "${data}/mmm.tif"}                             # the usual summer's warmest month
  seabed: {path: "${data}/bathymetry.tif", positive: up}     # 25 m, in UTM
  surveys: {path: "${data}/surveys.csv", x: longitude, y: latitude, time: date}

steps:                 # op names an operation; the other keys are its arguments
  # Heat and cold stress for every day, then each year's worst.
  dhw: {op: dhw, sst: sst, baseline: mmm}
  dcw: {op: dcw, sst: sst, baseline: mmm}
  peak_dhw: {op: aggregate, raster: dhw, how: max, by: year}
  peak_dcw: {op: aggregate, raster: dcw, how: max, by: year}

  # The shape of the seabed, on its own grid.
  slope: {op: slope, elevation: seabed}
  aspect: {op: aspect, elevation: seabed}
  rugosity: {op: rugosity, elevation: seabed, size: 5}

  # Each survey gets the DHW of its own day, and the terrain at its own place.
  training: {op: sample, points: surveys, rasters: [dhw, seabed, slope, rugosity]}
  forest:
    op: fit
    data: training
    method: random_forest
    response: percent_bleached > 10
    predictors: [dhw, seabed, slope, rugosity]
    trees: 200
    min_leaf: 5

  # The chance of bleaching at each year's peak, on the 25 m grid. Predictors bind by name.
  risk:
    op: predict
    model: forest
    inputs: {dhw: peak_dhw, seabed: seabed, slope: slope, rugosity: rugosity}
    like: seabed

report: ${out}/report.html     # maps, figures and scores on one page

outputs:               # the extension picks the format
  peak_dhw: ${out}/peak_dhw.tif                # a band for each year
  peak_dcw: ${out}/peak_dcw.tif
  slope: ${out}/slope.tif
  aspect: ${out}/aspect.tif
  rugosity: ${out}/rugosity.tif
  risk: ${out}/bleaching_risk_{time}.tif       # a file for each year
  training: ${out}/training.gpkg
  forest: ${out}/forest.rgm
  forest.metrics: ${out}/forest_metrics.csv    # scored on blocks of sites that were held out
  forest.importance: ${out}/forest_importance.csv
