# Degree heating weeks at La Parguera, Puerto Rico, 2003-2024, from SST packed as MUR packs it
# (int16 thousandths of a kelvin), and how far they are from NOAA's own.
#
# Data: NOAA Coral Reef Watch's daily series for one 5 km cell. Repack it first:
#
#   python catalogs/repack_la_parguera.py data/sst/la_parguera_crw_2003-2024.csv out/la_parguera/packed.nc

vars:
  out: ../out/la_parguera
  packed: ${out}/packed.nc

sources:
  sst: {path: "${packed}", variable: analysed_sst}
  noaa_dhw: {path: "${packed}", variable: noaa_dhw}

steps:
  dhw: {op: dhw, sst: sst, baseline: 28.78}
  peak: {op: aggregate, raster: dhw, how: max, by: year}
  departure: {op: calc, expression: abs(dhw - noaa_dhw), inputs: [dhw, noaa_dhw], units: degC week}
  largest_departure: {op: aggregate, raster: departure, how: max}

outputs:
  dhw: ${out}/dhw.tif
  peak: ${out}/peak_dhw.tif
  largest_departure: ${out}/largest_departure_from_noaa.tif
