"""What kernels share. This is the one file that other kernels may use.

exp and log are polynomials, which vectorise where the C library's calls do not. Both are within
about 1e-14, relative.
"""

import functools
from typing import Any

import numpy as np

from reefgrid_kernels.jit import inline

# What stands in for a missing neighbour: the plane through the others, nothing, or the centre.
EDGES_PLANE, EDGES_NODATA, EDGES_ARCGIS = range(3)

# Whatever their callers allow, or the first to be compiled would decide for all.
_fused = functools.partial(inline, fastmath={"contract"})
_LN_2 = 0.6931471805599453
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
# Adding this rounds to a whole number, and leaves that number in the lowest bits.
_ROUNDER = 1.5 * 2.0**52


@inline
def higher(so_far: Any, value: Any) -> Any:
    """`so_far`, if the value is NaN.

    Adding zero stops the compiler from making a masked store, which is slow on AMD's AVX2.
    """
    return (value if value > so_far else so_far) + np.float32(0)


@inline
def lower(so_far: Any, value: Any) -> Any:
    return (value if value < so_far else so_far) + np.float32(0)


@_fused
def exp(x: float) -> float:
    """Arguments beyond 700 either way count as 700."""
    x = min(max(x, -700.0), 700.0)
    twos = np.rint(x * (1 / _LN_2))
    rest, series = x - twos * _LN_2, 1 / 39916800
    for factorial in (3628800.0, 362880.0, 40320.0, 5040.0, 720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0):
        series = series * rest + 1 / factorial
    power = (np.float64(twos + _ROUNDER).view(np.int64) + 1023) << 52
    return series * np.int64(power).view(np.float64)  # type: ignore[return-value]


@_fused
def log(x: float) -> float:
    """Of a positive, normal number."""
    bits = np.float64(x).view(np.int64)
    twos = (bits - _ROOT_HALF_BITS) >> 52
    near_one = np.int64(bits - (twos << 52)).view(np.float64)
    ratio = (near_one - 1) / (near_one + 1)
    square, series = ratio * ratio, 1 / 17
    for odd in (15.0, 13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0):
        series = series * square + 1 / odd  # type: ignore[assignment]
    return np.int32(twos) * _LN_2 + 2 * ratio * series  # type: ignore[return-value]


@_fused
def logistic(link: float) -> float:
    return 1 / (1 + exp(-link))
