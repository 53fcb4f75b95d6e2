# Degree heating weeks at Lizard Island, 2010-2025, and how far they are from NOAA's own.
#
# Data: NOAA Coral Reef Watch 5 km daily products, an ERDDAP subset that holds CRW_SST and
# CRW_DHW, and the maximum monthly mean of the same cells.

vars:
  data: ../data
  out: ../out/lizard_island

sources:
  sst: {path: "${data}/sst/lizard_island_crw_2010-2025.nc", variable: CRW_SST}
  noaa_dhw: {path: "${data}/sst/lizard_island_crw_2010-2025.nc", variable: CRW_DHW}
  mmm: {path: "${data}/sst/lizard_island_mmm.tif"}

steps:
  dhw: {op: dhw, sst: sst, baseline: mmm}
  peak: {op: aggregate, raster: dhw, how: max, by: year}
  departure: {op: calc, expression: abs(dhw - noaa_dhw), inputs: [dhw, noaa_dhw], units: degC week}
  largest_departure: {op: aggregate, raster: departure, how: max}

outputs:
  dhw: ${out}/dhw.tif
  peak: ${out}/peak_dhw.tif
  largest_departure: ${out}/largest_departure_from_noaa.tif
