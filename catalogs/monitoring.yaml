# A marine park's daily run: today's heat stress, each summer's peak, and a table for each reef.
#
# Data: NOAA Coral Reef Watch 5 km daily SST around Lizard Island, and the maximum monthly mean of
# the same cells. The reefs are circles around rough positions, for illustration. For your park,
# point `sst` at the folder that the daily files arrive in, and `reefs` at your own outlines, without
# `buffer`. With daily files, a rerun computes only the latest maps and the current season.

vars:
  data: ../data
  out: ../out/monitoring
  # September, when this sea is coolest, so that each summer is one season.
  season_start: 9

sources:
  sst: {path: "${data}/sst/lizard_island_crw_2010-2025.nc", variable: CRW_SST}
  mmm: ${data}/sst/lizard_island_mmm.tif
  reefs: monitoring_reefs.csv

steps:
  hotspot: {op: hotspot, sst: sst, baseline: mmm}
  dhw: {op: dhw, sst: sst, baseline: mmm}
  alert: {op: alert_level, sst: sst, baseline: mmm}

  latest_hotspot: {op: select, raster: hotspot, time: latest}
  latest_dhw: {op: select, raster: dhw, time: latest}
  latest_alert: {op: select, raster: alert, time: latest}
  reefs_today:
    op: zonal
    zones: reefs
    rasters: {hotspot: latest_hotspot, dhw: latest_dhw, alert: latest_alert}
    how: max
    buffer: 500 m

  # Whole seasons only: a part of one may not hold its peak.
  peak_dhw: {op: aggregate, raster: dhw, how: max, by: year, year_start: "${season_start}"}

  # This table also has the season so far, and the tail of the record's first. Their `coverage` is
  # below 1, and their peaks and first days are only those of the part that is covered.
  seasons:
    op: reef_seasons
    reefs: reefs
    sst: sst
    baseline: mmm
    buffer: 500 m
    year_start: ${season_start}
    min_coverage: 0
    keep: [reef]

report: ${out}/report.html
stac: ${out}/catalog.json

outputs:
  latest_hotspot: ${out}/hotspot.tif
  latest_dhw: ${out}/dhw.tif
  latest_alert: ${out}/alert_level.tif
  peak_dhw: ${out}/seasonal_peak_dhw.tif
  reefs_today: ${out}/reefs_today.csv
  seasons: ${out}/reef_seasons.csv
