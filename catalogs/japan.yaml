# The Japan study's methods: which heat stress index, and which threshold, best predict bleaching.
#
# These are NOT the study's results. Its surveys are not public, so the search runs on Florida Reef
# Resilience Program surveys (BCO-DMO dataset 773466), with NOAA Coral Reef Watch's daily mean SST
# for the Florida Keys. Its published equations are then mapped at Lizard Island, from Coral Reef
# Watch and NOAA OISST, with made-up constants for UV-B and turbidity. They were fitted in Japan, so
# those maps show only the method.
#
# The true inputs: bleaching records from the Sango (Coral) Map Project; MUR SST (NASA PO.DAAC) and
# OISST (NOAA NCEI); UV-B and PAR from JAXA's JASMES; K490 from MODIS Aqua; currents from HYCOM; and
# typhoon tracks from RSMC Tokyo. The study is "High-resolution modeling of thermal thresholds and
# environmental influences on coral bleaching for local and regional reef management".

vars:
  data: ../data
  out: ../out/japan
  keys_years: [2003, 2022]
  lizard_years: [1985, 2015]
  others: [dcw, Turbidity, Depth_m, Windspeed, Cyclone_Frequency]

for:
  index: [weekly_sst, monthly_sst, dhw]
  scenario: [today, shaded]

sources:
  surveys: {path: "${data}/surveys/florida_frrp.csv", x: Longitude_Degrees, y: Latitude_Degrees, time: Date}
  sst: {path: "${data}/sst/florida_keys_mean_sst_2003-2023.csv", variable: mean, units: degC}
  lizard_crw: {path: "${data}/sst/lizard_island_crw_2010-2025.nc", variable: CRW_SST}
  lizard_oisst: {path: "${data}/sst/lizard_island_oisst_1981-2024.csv", variable: sst_degC, units: degC}
  noaa_mmm: ${data}/sst/lizard_island_mmm.tif

steps:
  # 1. Records: bleached or not. The study also recoded slight bleaching at a DHW of 0 as none. That
  # uses the predictor to set the response, so here it is only counted.
  scored: {op: derive, table: surveys, columns: {bleached: Percent_Bleaching > 0.1}}
  survey_map: {op: plot, data: scored, columns: [bleached]}
  prevalence:
    op: summarise
    table: sampled
    columns:
      surveys: count()
      prevalence: mean(bleached)
      if_recoded: mean(bleached and not (Percent_Bleaching < 0.25 and dhw == 0))

  # 2. Heat indices. 29.70 °C is NOAA's MMM for the Keys, whose record here starts too late for one.
  mmm_max: {op: mmm_max, sst: sst, years: "${keys_years}"}
  sigma: {op: mmm_sigma, sst: sst, years: "${keys_years}"}
  weekly_sst: {op: rolling, raster: sst, how: mean, window: 7}
  monthly_sst: {op: rolling, raster: sst, how: mean, window: 30}
  dhw: {op: dhw, sst: sst, baseline: 29.70}
  dhm: {op: dhm, sst: sst, baseline: 29.70, months: 3}
  dcw: {op: dcw, sst: sst, baseline: 29.70}
  sampled: {op: sample, points: scored, rasters: [weekly_sst, monthly_sst, dhw, dhm, dcw, sigma]}
  collinearity: {op: correlations, data: sampled, columns: [weekly_sst, monthly_sst, dhw, dcw, Turbidity, Depth_m, Windspeed]}

  # 3. The fixed rules in common use.
  weekly_over_31_5: {op: score, data: sampled, response: bleached, rule: weekly_sst > 31.5}
  monthly_over_30: {op: score, data: sampled, response: bleached, rule: monthly_sst > 30}
  dhm_over_1: {op: score, data: sampled, response: bleached, rule: dhm > 1}
  dhw_over_4: {op: score, data: sampled, response: bleached, rule: dhw > 4}
  dhw_over_sigma: {op: score, data: sampled, response: bleached, rule: dhw > 2.45 * sigma}

  # 4. Models. All the surveys of a day share one SST, so whole years are held out. The study drew
  # ten random 70/30 splits: for those, give `validation: holdout` in place of `group`.
  table: {op: assign_folds, data: sampled, response: bleached, group: Date_Year, folds: 4}
  glm_${index}: {op: fit, data: table, method: glm, response: bleached, predictors: ["${index}"], folds: fold}
  non_thermal: {op: fit, data: table, method: glm, response: bleached, predictors: "${others}", screen: 0.7, select: tss, folds: fold}

  # 5. The least HotSpot that should count, in steps of 0.01, with every subset of the other predictors.
  alpha_alone: &search
    {op: search_threshold, data: table, sst: sst, baseline: 29.70, response: bleached, name: heat, select: tss, folds: fold}
  alpha_glm: &with_others {<<: *search, predictors: "${others}", forced: [dcw]}
  beta_glm: {<<: *with_others, sigma: sigma}
  mmm_max_glm: {<<: *with_others, baseline: mmm_max}
  dhm_glm: {<<: *with_others, months: 3}
  alpha_forest: {<<: *with_others, method: random_forest, regression: true}
  comparison:
    op: compare_models
    models:
      [weekly_over_31_5, monthly_over_30, dhm_over_1, dhw_over_4, dhw_over_sigma, "glm_${index}", non_thermal,
       alpha_alone, alpha_glm, beta_glm, mmm_max_glm, dhm_glm, alpha_forest]
  residual_clustering: {op: autocorrelation, points: alpha_glm.residuals, value: residual}

  # 6. Lizard Island: one long record from two products, and its baselines beside NOAA's.
  spliced: {op: splice, coarse: lizard_oisst, fine: lizard_crw}
  lizard_mmm: {op: mmm, sst: spliced, years: "${lizard_years}", recenter: true}
  lizard_mmm_max: {op: mmm_max, sst: spliced, years: "${lizard_years}", year_start: 7}
  lizard_sigma: {op: mmm_sigma, sst: spliced, years: "${lizard_years}", year_start: 7, detrend: false}
  mmm_difference: {op: calc, expression: lizard_mmm_max - lizard_mmm, inputs: [lizard_mmm_max, lizard_mmm], units: degC}
  mmm_agreement: {op: compare, raster: lizard_mmm, reference: noaa_mmm}

  # 7. The study's best GLM (its Table 6), in the warmest month of five summers.
  published:
    op: fit
    method: equation
    response: bleaching
    coefficients: {intercept: -3.15, dhw: 0.773, dcw: -0.053, turbidity: -19.2, uv: 8.77}
    threshold: 0.336
  recent: {op: select, raster: lizard_crw, time: 2015-04-09/2020-06-30}
  summers: {op: select, raster: lizard_crw, time: 2015-07-01/2020-06-30}
  beta_sigma: {op: calc, expression: 1.83 * lizard_sigma, inputs: [lizard_sigma]}
  lizard_dhw: {op: dhw, sst: recent, baseline: lizard_mmm, threshold: beta_sigma}
  lizard_dcw: {op: dcw, sst: recent, baseline: lizard_mmm}
  summer_dhw: {op: select, raster: lizard_dhw, time: warmest_month, sst: summers, year_start: 7}
  summer_dcw: {op: select, raster: lizard_dcw, time: warmest_month, sst: summers, year_start: 7}

  # 8. As it is, and under shade nets that cut UV-B by 40% and raise turbidity by 40%.
  chance_today: &today
    {op: predict, model: published, inputs: {dhw: summer_dhw, dcw: summer_dcw, turbidity: 0.05, uv: 0.3}}
  chance_shaded: &shaded {<<: *today, multiply: {uv: 0.6, turbidity: 1.4}}
  bleached_today: {<<: *today, output: presence}
  bleached_shaded: {<<: *shaded, output: presence}
  change: {<<: *shaded, change: true}
  mean_chance_${scenario}: {op: aggregate, raster: "chance_${scenario}", how: mean}
  frequency_${scenario}: {op: aggregate, raster: "bleached_${scenario}", how: mean}
  mean_change: {op: aggregate, raster: change, how: mean}

report: ${out}/report.html

outputs:
  prevalence: ${out}/prevalence.csv
  collinearity: ${out}/correlations.csv
  comparison: ${out}/comparison.csv
  alpha_glm: ${out}/alpha_glm.rgm
  alpha_glm.search: ${out}/alpha_search.csv
  alpha_glm.equation: ${out}/alpha_equation.txt
  residual_clustering: ${out}/residual_autocorrelation.csv
  mmm_agreement: ${out}/mmm_agreement.csv
  chance_today: ${out}/bleaching_by_summer.tif
  mean_chance_${scenario}: {path: "${out}/mean_probability_${scenario}.tif", limits: [0, 1]}
  frequency_${scenario}: {path: "${out}/frequency_${scenario}.tif", ramp: probability, limits: [0, 1]}
  mean_change: ${out}/change_under_shade.tif
  summer_dhw: ${out}/dhw_in_warmest_month.tif
  lizard_mmm: ${out}/mmm.tif
  lizard_mmm_max: ${out}/mmm_max.tif
  mmm_difference: ${out}/mmm_max_less_mmm.tif
  lizard_sigma: ${out}/sigma.tif
