# The soft-coral study's methods: four tuned habitat models from presences alone.
#
# These are NOT the study's results. Its deep-sea records and layers are not here, so this uses the
# sites in the Mariana Islands at which NOAA NCRMP's divers found soft coral, all shallower than 30 m,
# with GEBCO 2020's 15 arc-second grid and Bio-ORACLE's mean pH. Divers work near shore, so the models
# learn mostly where divers go; `same_effort` shows what is left against the sites that they surveyed.
#
# The true inputs: Alcyonacea records from below 1,000 m, from OBIS, NOAA and PANGAEA; GEBCO bathymetry;
# Bio-ORACLE's bottom layers; VGPM productivity; and calcite saturation. The study is "Distribution of
# Suitable Habitats for Soft Corals (Alcyonacea) Based on Machine Learning". It needs the `models` extra.

vars:
  data: ../data
  out: ../out/soft_corals
  trials: 10
  layers: [depth, ph, eastness, northness, "${shape}", "${shape}_9x9"]

for:
  shape: [slope, slope_of_slope, slope_of_aspect, roughness]
  method: [maxent, random_forest, neural_net, xgboost]

sources:
  surveys:
    {path: "${data}/surveys/ncrmp_pacific_cover.csv", x: LONGITUDE, y: LATITUDE, where: REGION == "MARIAN"}
  heights: {path: "${data}/seabed/marianas_gebco2020_15s.nc", positive: up}
  ph: ${data}/environment/biooracle_global_pH_mean.tif

steps:
  # 1. Terrain at two scales, over the sea down to 2,000 m.
  study_area: {op: depth_mask, elevation: heights, deepest: 2000}
  depth: {op: mask, raster: heights, where: study_area}
  eastness: {op: eastness, elevation: heights}
  northness: {op: northness, elevation: heights}
  ${shape}: {op: "${shape}", elevation: heights}
  ${shape}_9x9: {op: "${shape}", elevation: heights, size: 9}

  # 2. One presence a cell, and 1,000 background cells at random.
  found: {op: subset, table: surveys, where: SC > 0}
  presences: {op: thin, points: found, like: heights}
  table: &background {op: pseudo_absences, presences: presences, rasters: "${layers}", like: depth, count: 1000}
  background: {op: plot, data: table, by: [presence]}

  # 3. Keep the eight most important variables, then tune. Both are done again in each fold, and the
  # folds are blocks of like environments.
  folded: {op: assign_folds, data: table, response: presence, predictors: "${layers}", validation: environment}
  ${method}:
    op: fit
    data: folded
    method: ${method}
    response: presence
    predictors: ${layers}
    folds: fold
    most_important: 8
    tune: ${trials}
  ensemble: {op: fit, data: folded, method: ensemble, members: ["${method}"]}
  comparison: {op: compare_models, models: ["${method}", ensemble]}

  # 4. How much the background decides. The study kept the 1,000 of 5,000 cells least like the
  # presences, and scored ten random 75/25 splits, which flatters any model.
  farthest: {<<: *background, method: pca_distance, candidates: 5000}
  surveyed: {<<: *background, method: target_group, group: surveys}
  as_in_the_study: {op: fit, data: farthest, method: maxent, response: presence, predictors: "${layers}", test_share: 0.25}
  same_effort: {op: fit, data: surveyed, method: maxent, response: presence, predictors: "${layers}"}
  backgrounds: {op: compare_models, models: [as_in_the_study, maxent, same_effort]}

  # 5. Maps of relative suitability, in four natural classes of each model's own.
  suitability_${method}: {op: predict, model: "${method}", inputs: "${layers}", like: heights}
  inside_${method}: {op: mask, raster: "suitability_${method}", where: study_area}
  classes_${method}: {op: classify, raster: "inside_${method}", labels: [Unsuitable, Low, Moderate, High]}
  areas_${method}: {op: class_areas, raster: "classes_${method}"}
  mean: &together {op: predict, model: ensemble, inputs: "${layers}", like: heights}
  spread: {<<: *together, output: spread}
  guam: {op: clip, raster: mean, region: [144.4, 13.0, 145.4, 14.3]}
  optimal_ranges: {op: suitable_ranges, model: maxent, above: 0.762}

report: ${out}/report.html

outputs:
  guam: ${out}/ensemble_guam_and_rota.tif
  mean: ${out}/ensemble.tif
  spread: ${out}/ensemble_spread.tif
  inside_${method}: ${out}/${method}.tif
  classes_${method}: ${out}/${method}_classes.tif
  heights: ${out}/heights.tif
  comparison: ${out}/comparison.csv
  backgrounds: ${out}/backgrounds.csv
  areas_${method}: ${out}/${method}_areas.csv
  optimal_ranges: ${out}/optimal_ranges.csv
  maxent: ${out}/maxent.rgm
  maxent.importance: ${out}/maxent_importance.csv
  ensemble: ${out}/ensemble.rgm
  table: ${out}/training.gpkg
