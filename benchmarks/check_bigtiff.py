"""Check that a slope COG is a valid BigTIFF whose far corner repeats its first tile. Usage: FILE"""

import sys
from pathlib import Path

import numpy as np
import rasterio
from rio_cogeo.cogeo import cog_validate

path = Path(sys.argv[1])
with path.open("rb") as file:
    assert file.read(3) == b"II+", "not a BigTIFF"
assert cog_validate(path, strict=True)[0]
with rasterio.open(path) as file:
    near, far = (file.read(1, window=((end - 600, end - 1),) * 2) for end in (8192, file.width))
assert np.isfinite(far).any() and np.array_equal(near, far, equal_nan=True)
print(f"  a valid BigTIFF of {path.stat().st_size / 1e9:.1f} GB, right in its last block")
