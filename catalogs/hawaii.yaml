# The Hawaii study's methods: rare-events logits of two coral genera.
#
# These are NOT the study's results. Its video surveys from 30 to 180 m are not public, so this uses
# NOAA NCRMP's diver surveys of the main Hawaiian Islands, all shallower than 30 m, on NOAA's ETOPO
# grid. Its cells are 1.8 km, where the study's were 25 m, and it has no currents or waves. Montipora
# here is M. flabellata alone, since the genus as a whole is common at these depths.
#
# The true inputs: submersible and ROV video from the Hawaii Undersea Research Laboratory and NOAA
# PIFSC; 50 m multibeam bathymetry and backscatter; and currents and waves from PacIOOS's ocean and
# wave models. The study is "The implementation of rare events logistic regression to predict the
# distribution of mesophotic hard corals across the main Hawaiian Islands".

vars:
  data: ../data
  out: ../out/hawaii

for:
  genus: [leptoseris, montipora]
  shape: [slope, aspect, curvature, rugosity]

region: [-160.6, 18.8, -154.6, 22.4]

sources:
  surveys:
    {path: "${data}/surveys/ncrmp_pacific_presence.csv", x: LONGITUDE, y: LATITUDE, where: REGION == "MHI"}
  heights: {path: "${data}/seabed/hawaii_etopo_1min.tif", positive: up, units: m}
  chlorophyll: ${data}/environment/oahu_chl_occci_monthly.nc

steps:
  # 1. Covariates, derived on the grid's own cells. Chlorophyll covers only Oahu, so the euphotic
  # depth is mapped but not fitted.
  sea: {op: depth_mask, elevation: heights}
  seabed: {op: mask, raster: heights, where: sea}
  ${shape}: {op: "${shape}", elevation: seabed}
  land: {op: calc, expression: heights > 0, inputs: [heights]}
  to_land: {op: distance, to: land}
  coast_km: {op: calc, expression: to_land / 1000, inputs: [to_land], units: km}
  summer_chlorophyll: {op: aggregate, raster: chlorophyll, how: mean, months: [5, 6, 7, 8, 9], min_coverage: 0.3}
  euphotic_depth: {op: euphotic_depth, chlorophyll: summer_chlorophyll}

  # 2. Presence by genus, and one record a cell, in which any presence wins.
  genera:
    op: derive
    table: surveys
    columns: {leptoseris: LINC or LMYC or LESP, montipora: MFLA > 0, depth: MAX_DEPTH_M}
  by_island:
    {op: summarise, table: genera, by: [ISLAND], columns: {surveys: count(), leptoseris: sum(leptoseris), montipora: sum(montipora)}}
  sampled: {op: sample, points: genera, rasters: ["${shape}", coast_km]}
  cells_${genus}: {op: thin, points: sampled, like: heights, response: "${genus}"}
  covariates: {op: plot, data: sampled, kind: scatter, columns: [depth, slope, curvature, rugosity, coast_km]}

  # 3. Screen at |r| > 0.7, rank every subset by AICc, and correct the winner for rarity. Blocks of
  # sites are held out. For the study's one random half, give `test_share: 0.5` and `folds: 1`.
  ordinary_${genus}: &logit
    op: fit
    data: cells_${genus}
    method: glm
    formula: ${genus} ~ depth + depth^2 + slope + aspect + curvature + rugosity + coast_km + coast_km^2
    screen: 0.7
    select: aicc
  model_${genus}: {<<: *logit, method: rare_events_logit, probability_correction: true}
  comparison_${genus}: {op: compare_models, models: ["ordinary_${genus}", "model_${genus}"]}

  # 4. Is anything spatial left over?
  clustering_${genus}: {op: autocorrelation, points: "model_${genus}.residuals", value: residual}
  variogram_${genus}: {op: variogram, data: "model_${genus}.residuals", value: residual, cutoff: 60 km}
  spherical_${genus}: {op: spherical_fit, variogram: "variogram_${genus}"}

  # 5. Maps of the sea within 4 km of land, for a survey at 20 m.
  near: {op: calc, expression: sea and coast_km < 4, inputs: [sea, coast_km]}
  everywhere_${genus}: {op: predict, model: "model_${genus}", inputs: ["${shape}", coast_km, {depth: 20}], like: heights}
  probability_${genus}: {op: mask, raster: "everywhere_${genus}", where: near}
  present_${genus}:
    {op: calc, expression: probability >= threshold, inputs: {probability: "probability_${genus}", threshold: "model_${genus}.threshold"}}
  genera_present: {op: calc, expression: present_leptoseris + present_montipora, inputs: ["present_${genus}"]}
  richness: {op: classify, raster: genera_present, breaks: [0, 1], labels: [Neither, One genus, Both]}

  # 6. Hot spots of the means over larger cells, with the false discovery rate held. A smooth map
  # clusters by its very making, so read them as a description and not as a test.
  both: {op: calc, expression: probability_leptoseris + probability_montipora, inputs: ["probability_${genus}"]}
  coarse_${genus}: {op: regrid, raster: "probability_${genus}", resolution: 2 arcmin, method: mean}
  coarse_both: {op: regrid, raster: both, resolution: 2 arcmin, method: mean}
  hot_spots_${genus}: {op: getis_ord, data: "coarse_${genus}", radius: 8 km, output: classes}
  hot_spots_both: {op: getis_ord, data: coarse_both, radius: 8 km, output: classes}

report: ${out}/report.html

outputs:
  probability_${genus}: ${out}/${genus}_probability.tif
  present_${genus}: ${out}/${genus}_presence.tif
  richness: ${out}/genera_present.tif
  hot_spots_${genus}: ${out}/${genus}_hot_spots.tif
  hot_spots_both: ${out}/both_hot_spots.tif
  heights: ${out}/heights.tif
  ${shape}: ${out}/${shape}.tif
  euphotic_depth: ${out}/oahu_euphotic_depth.tif
  by_island: ${out}/surveys_by_island.csv
  comparison_${genus}: ${out}/${genus}_comparison.csv
  model_${genus}: ${out}/${genus}.rgm
  model_${genus}.coefficients: ${out}/${genus}_coefficients.csv
  model_${genus}.selection: ${out}/${genus}_aicc.csv
  clustering_${genus}: ${out}/${genus}_autocorrelation.csv
  spherical_${genus}: ${out}/${genus}_spherical_fit.csv
