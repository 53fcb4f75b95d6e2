"""How stored numbers map to values and to nodata."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from reefgrid_kernels import cells
from reefgrid_kernels.jit import Array

# Beyond this lie only fill values: netCDF's default, GDAL's and Esri's, and infinities.
_LARGEST_VALUE = 1e30
_SIGNED_FILLS = (-32768.0, -32767.0)
_CUSTOMARY_FILLS = {
    "uint16": (65535.0,),
    "int32": (-(2.0**31), 1 - 2.0**31),
    "uint32": (2.0**32 - 1,),
}


def _decimal(number: Any) -> float:
    """A float32 scale of 0.01 means 0.01, not 0.009999999776."""
    return float(str(np.ravel(number)[0]))


@dataclass(frozen=True)
class Packing:
    scale: float = 1.0
    offset: float = 0.0
    fills: tuple[float, ...] = ()
    valid: tuple[float, float] = (-_LARGEST_VALUE, _LARGEST_VALUE)
    unsigned: bool = False
    # The step between the values that packed integers can hold.
    resolution: float = 0.0
    item_bytes: int = field(default=4, compare=False, repr=False)

    @classmethod
    def from_attrs(
        cls, attrs: Mapping[str, Any], dtype: np.dtype[Any], nodata: float | None = None
    ) -> Packing:
        """Read CF attributes. Data that declares no fill number gets the customary ones."""
        scale, offset = _decimal(attrs.get("scale_factor", 1)), _decimal(attrs.get("add_offset", 0))
        unsigned = dtype.kind == "i" and str(attrs.get("_Unsigned", "")).lower() == "true"

        def as_stored(numbers: Any) -> list[float]:
            numbers = np.ravel(numbers).astype(float)
            if dtype.kind == "f":
                with np.errstate(over="ignore"):
                    return numbers.astype(dtype).astype(float).tolist()
            return (numbers % 256.0**dtype.itemsize if unsigned else numbers).tolist()

        declared = [attrs.get(key) for key in ("_FillValue", "missing_value", "nodata")]
        fills = [x for each in declared if each is not None for x in as_stored(each) if x == x]
        is_packed = (scale, offset) != (1, 0)
        if not fills:
            fills = list(_CUSTOMARY_FILLS.get(dtype.name, _SIGNED_FILLS))
            if not is_packed:  # Packed, it is an ordinary value.
                fills.append(-9999.0)
        if nodata is not None:
            fills += as_stored(nodata)

        def limit(stated: Any, widest: float) -> float:
            # CF gives a valid range in stored units. Of another type, a packed one is unreliable.
            if isinstance(stated, np.number) and (stated.dtype.name == dtype.name or not is_packed):
                return as_stored(stated)[0]
            return widest

        valid_range = np.ravel(attrs.get("valid_range", [None, None]))
        low = limit(attrs.get("valid_min", valid_range[0]), -_LARGEST_VALUE)
        high = limit(attrs.get("valid_max", valid_range[-1]), _LARGEST_VALUE)
        return cls(
            scale=scale,
            offset=offset,
            fills=tuple(dict.fromkeys(fills)),
            valid=(max(low, -_LARGEST_VALUE), min(high, _LARGEST_VALUE)),
            unsigned=unsigned,
            resolution=abs(scale) if is_packed and dtype.kind != "f" else 0.0,
            item_bytes=dtype.itemsize,
        )

    def unpack_box(
        self,
        stored: Array,
        corner: tuple[int, int, int],
        flip_rows: bool,
        out: Array,
        out_corner: tuple[int, int, int],
        shape: tuple[int, int, int],
    ) -> None:
        """Decode a (step, row, column) box of `stored` into a box of the float32 array `out`."""
        dtype = np.dtype("float32") if stored.dtype == np.float16 else stored.dtype
        stored = np.ascontiguousarray(stored, dtype.newbyteorder("="))
        if self.unsigned or stored.dtype == np.bool_:
            stored = stored.view(f"u{stored.itemsize}")
        if len(self.fills) > 3:
            stored = np.where(np.isin(stored, self.fills), np.nan, stored)
        fills: Any = (*self.fills, np.nan, np.nan, np.nan)[:3]
        scaling = self.scale, self.offset, self.valid, fills
        cells.unpack(stored, corner, flip_rows, *scaling, out, out_corner, shape)

    def unpack(self, stored: Array, flip_rows: bool = False) -> Array:
        out = np.empty(stored.shape, np.float32)
        self.unpack_box(stored, (0, 0, 0), flip_rows, out, (0, 0, 0), out.shape)  # type: ignore[arg-type]
        return out
