"""Check that two folders hold the same zonal series. Usage: OURS THEIRS TOLERANCE"""

import sys
from pathlib import Path

import pandas as pd

ours, theirs = (
    pd.read_csv(Path(x, "series.csv"), index_col=["reef", "date"]) for x in sys.argv[1:3]
)
theirs = theirs.dropna()
worst = (ours.loc[theirs.index, theirs.columns] - theirs).abs().max(skipna=False)
print(f"  {len(theirs)} rows differ by at most", worst.round(6).to_dict())
if not worst.sst_mean <= float(sys.argv[3]):
    sys.exit("the means differ")
