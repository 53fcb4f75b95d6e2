"""Repack Coral Reef Watch's La Parguera series as an int16 kelvin NetCDF. Usage: CSV NETCDF"""

import sys
from pathlib import Path

import pandas as pd
import xarray as xr

series = pd.read_csv(sys.argv[1], parse_dates=["date"])
axes = ("time", "lat", "lon")
packed = xr.Dataset(
    {
        "analysed_sst": (
            axes,
            series["SST"].to_numpy()[:, None, None] + 273.15,
            {"units": "kelvin"},
        ),
        "noaa_dhw": (axes, series["DHW"].to_numpy()[:, None, None], {"units": "degC week"}),
    },
    {"time": series["date"].to_numpy(), "lat": [17.925], "lon": [-67.075]},
    {"source": "NOAA Coral Reef Watch"},
)
packing = {"dtype": "int16", "scale_factor": 0.001, "add_offset": 298.15, "_FillValue": -32768}
Path(sys.argv[2]).parent.mkdir(parents=True, exist_ok=True)
packed.to_netcdf(sys.argv[2], encoding={"analysed_sst": packing})
