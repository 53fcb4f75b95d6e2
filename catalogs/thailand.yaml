# The Thailand study's methods: classifying levels of bleaching, and clustering reefs by their waters.
#
# These are NOT the study's results. Its surveys are not public, so this uses Philippine bleaching
# surveys (BCO-DMO dataset 773466) with their own wind speeds, and Bio-ORACLE's mean pH, temperature
# and current speed for 2010 to 2020. These are of the seabed in 5 km cells, which is often far deeper
# and colder than the reef, and a decade's means cannot say when a reef bleached. So expect no skill.
#
# The true inputs: reef condition surveys from Thailand's Department of Marine and Coastal Resources,
# with pH, SST and wind speed on each survey's date. The study is "Coral Reef Bleaching under Climate
# Change: Prediction Modeling and Machine Learning" (Sustainability 2022, 14, 6161).

vars:
  data: ../data
  out: ../out/thailand
  factors: [ph, temperature, current, Windspeed]

for:
  water: [ph, temperature, current]
  kernel: [linear, polynomial, rbf]

sources:
  surveys:
    path: ${data}/surveys/bcodmo_773466_9665rows.csv
    x: Longitude_Degrees
    y: Latitude_Degrees
    time: Date
    where: Country_Name == "Philippines"
  ph_by_decade: ${data}/environment/philippines_biooracle_ph.nc
  temperature_by_decade: ${data}/environment/philippines_biooracle_thetao.nc
  current_by_decade: ${data}/environment/philippines_biooracle_sws.nc

steps:
  # 1. Five ordered levels, and the rows that have every factor. Most of these reefs had little
  # bleaching, so the levels are far finer than the study's quarters of all the coral.
  ${water}: {op: select, raster: "${water}_by_decade", time: latest}
  sampled: {op: sample, points: surveys, rasters: ["${water}"]}
  complete: {op: subset, table: sampled, where: not isnodata(ph + temperature + current + Windspeed)}
  levels:
    op: derive
    table: complete
    columns:
      level: >-
        where(Average_Bleaching == 0, 1, where(Average_Bleaching < 1, 2,
        where(Average_Bleaching < 5, 3, where(Average_Bleaching < 10, 4, 5))))
      quarter: ceil(month(Date) / 3)
  study_area: {op: plot, data: levels, by: [level]}
  by_quarter_and_level: {op: plot, data: levels, kind: box, columns: [ph, temperature, Windspeed], by: [quarter, level]}
  quarterly_means:
    op: summarise
    table: levels
    by: [quarter]
    columns: {surveys: count(), ph: mean(ph), temperature: mean(temperature), wind: mean(Windspeed)}

  # 2. Three classifiers on the same ten folds. Sites were visited again and again, so blocks of them
  # are held out. `as_in_the_study` shows what its random 70/30 split makes of the same model.
  table: {op: assign_folds, data: levels, response: level, folds: 10}
  naive_bayes: &classifier
    {op: fit, data: table, method: naive_bayes, response: level, response_type: classes, predictors: "${factors}", folds: fold}
  svm_${kernel}: {<<: *classifier, method: svm, kernel: "${kernel}"}
  decision_tree: {<<: *classifier, method: decision_tree}
  as_in_the_study: {<<: *classifier, method: decision_tree, validation: holdout, folds: 1}
  comparison: {op: compare_models, models: [naive_bayes, "svm_${kernel}", decision_tree]}
  level_map: {op: predict, model: decision_tree, inputs: [ph, temperature, current, {Windspeed: 5}]}

  # 3. Six clusters of waters, as in the study. They are kinds of water, not levels of bleaching.
  clusters: {op: fit, data: levels, method: kmeans, predictors: ["${water}"], clusters: 6}
  cluster_map: {op: predict, model: clusters, inputs: ["${water}"]}
  unlike_any_survey: {op: predict, model: clusters, inputs: ["${water}"], output: extrapolation}
  clustered: {op: predict, model: clusters, inputs: levels, column: cluster}

  # 4. Apriori within each cluster, at the study's support and confidence. Mind the lifts near 1.
  rules:
    op: association_rules
    data: clustered
    columns: [ph, temperature, current, Windspeed, level]
    by: cluster
    breaks: {level: [1, 3]}
    min_support: 0.8
    min_confidence: 0.95

report: ${out}/report.html

outputs:
  level_map: ${out}/level.tif
  cluster_map: ${out}/clusters.tif
  unlike_any_survey: ${out}/extrapolation.tif
  ${water}: ${out}/${water}.tif
  quarterly_means: ${out}/quarterly_means.csv
  comparison: ${out}/comparison.csv
  as_in_the_study.metrics: ${out}/random_split_metrics.csv
  decision_tree: ${out}/decision_tree.rgm
  decision_tree.rules: ${out}/decision_rules.txt
  clusters: ${out}/clusters.rgm
  clusters.elbow: ${out}/elbow.csv
  clustered: ${out}/surveys.gpkg
  rules: ${out}/association_rules.csv
