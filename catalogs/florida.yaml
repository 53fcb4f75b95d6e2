# Florida: a Bayesian beta regression of bleaching in space and time.
#
# Data: the study's own 2,394 Florida Reef Resilience Program surveys (BCO-DMO dataset 773466), and
# for the maps NOAA's ETOPO grid. The study is Tyler Pollard's "Florida Coral Bleaching".
#
# To match it number for number, this clips exact zeros and ones, and scores by leave-one-out alone.
# For your own surveys, leave out `boundaries` and `validation`: the defaults model the zeros, and
# also test the model on places that it has not seen. It needs the `bayes` extra.

vars:
  data: ../data
  out: ../out/florida
  draws: 2000
  covariates: >-
    Distance_to_Shore + Exposure + Turbidity + Cyclone_Frequency + Depth_m + Windspeed + ClimSST
    + SSTA + TSA + TSA_DHW
  plane: Latitude_Degrees + Longitude_Degrees
  spline: t2(Longitude_Degrees, Latitude_Degrees)
  by_county: gp(Date_Year, by=City_Town_Name)

for:
  end: [lower, upper]

sources:
  surveys: {path: "${data}/surveys/florida_frrp.csv", x: Longitude_Degrees, y: Latitude_Degrees, time: Date}
  seabed: {path: "${data}/seabed/florida_etopo.tif", positive: up, units: m}

steps:
  bleaching_density: {op: plot, data: surveys, kind: histogram, columns: [Percent_Bleaching]}
  survey_map: {op: plot, data: surveys, columns: [Percent_Bleaching]}
  by_year_and_county: {op: plot, data: surveys, kind: box, columns: [Percent_Bleaching], by: [Date_Year, City_Town_Name]}

  # Six structures: time as a line, one process, or a process for each county; space as a plane or a spline.
  model_1: &study
    op: fit
    data: surveys
    method: beta_regression
    response: Percent_Bleaching
    formula: ${covariates} + Date_Year + ${plane}
    transform: yeo_johnson
    boundaries: clip
    validation: none
    draws: ${draws}
  model_2: {<<: *study, formula: "${covariates} + Date_Year + ${spline}"}
  model_3: {<<: *study, formula: "${covariates} + gp(Date_Year) + ${plane}"}
  model_4: {<<: *study, formula: "${covariates} + gp(Date_Year) + ${spline}"}
  model_5: {<<: *study, formula: "${covariates} + ${by_county} + ${plane}"}
  model_6: {<<: *study, formula: "${covariates} + ${by_county} + ${spline}"}
  comparison: {op: compare_models, models: [model_1, model_2, model_3, model_4, model_5, model_6]}

  # From Model 6, drop the weakest covariate for as long as nothing is lost.
  refinement: {<<: *study, formula: "${covariates} + ${by_county} + ${spline}", select: backward}

  # Where the study's refinement ended.
  model_9:
    <<: *study
    formula: >-
      Distance_to_Shore + Turbidity + Cyclone_Frequency + Windspeed + SSTA + TSA + TSA_DHW
      + ${by_county} + ${spline}

  # Maps of the shelf within 10 km of a survey, since a spline says nothing farther off.
  south_florida: {op: clip, raster: seabed, region: [-83.3, 24.2, -79.7, 27.4]}
  shelf: {op: regrid, raster: south_florida, resolution: 0.005}
  from_surveys: {op: distance, to: surveys, like: shelf}
  reef: {op: calc, expression: "where(metres < 10000 and height < 0, 1, nodata)", inputs: {metres: from_surveys, height: shelf}}
  spatial_effect: {op: predict, model: model_9, output: effect, like: reef}

  # Monroe County's reefs in 2015, with the covariates at about their medians.
  keys: {op: clip, raster: reef, region: [-83.2, 24.3, -80.1, 25.35]}
  bleaching: &scenario
    op: predict
    model: model_9
    like: keys
    inputs:
      {Date_Year: 2015, City_Town_Name: Monroe County, Distance_to_Shore: 4000, Turbidity: 0.09,
       Cyclone_Frequency: 58, Windspeed: 5, SSTA: 0.5, TSA: 0, TSA_DHW: 3}
  bleaching_sd: {<<: *scenario, output: sd}
  bleaching_${end}: {<<: *scenario, output: "${end}"}
  over_35_percent: {<<: *scenario, output: exceedance, threshold: 0.35}

report: ${out}/report.html

outputs:
  comparison: ${out}/model_comparison.csv
  refinement.selection: ${out}/refinement.csv
  model_9: ${out}/model_9.rgm
  model_9.coefficients: ${out}/coefficients.csv
  model_9.metrics: ${out}/metrics.csv
  model_9.predictive_checks: ${out}/predictive_checks.csv
  model_9.trends: ${out}/county_trends.csv
  model_9.common_trends: ${out}/county_trends_at_mean_place.csv
  spatial_effect: ${out}/spatial_effect.tif
  bleaching: ${out}/bleaching_2015.tif
  bleaching_sd: ${out}/bleaching_2015_sd.tif
  bleaching_${end}: ${out}/bleaching_2015_${end}.tif
  over_35_percent: ${out}/over_35_percent_2015.tif
