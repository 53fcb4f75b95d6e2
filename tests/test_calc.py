from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reefgrid as rg
from synthetic import degrees, raster, series, streamed

nan = np.nan


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("-a * 2 + k ** 2", [17, 9, 8.8, nan]),
        ("1 / a", [-0.25, nan, 10, nan]),
        ("a > 0.1", [0, 0, 0, nan]),
        ("a >= sqrt(0.01)", [0, 0, 1, nan]),
        ("-5 < a < 0.05", [1, 1, 0, nan]),
        ("a < 0 or not a", [1, 1, 0, nan]),
        ("(a > -1) & ~(a == 0)", [0, 0, 1, nan]),
        ("a ** 0", [1, 1, 1, nan]),
        ("where(a < 0, nodata, max(a, 0.05))", [nan, 0.05, 0.1, nan]),
        ("fill(a, 7) + isnodata(a)", [-4, 0, 0.1, 8]),
        ("log10(`a`)", [nan, nan, -1, nan]),
        ("a + 9 ** 9 ** 9 ** 9", [nan] * 4),
    ],
)
def test_expressions(expression, expected):
    result = rg.calc(expression, inputs={"a": raster([[-4, 0, 0.1, nan]]), "k": 3})
    assert_allclose(result[0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("open('made', 'w')", "no function 'open'"),
        ("a.__class__", "only numbers"),
        ("[x for x in a]", "only numbers"),
        ("a ^ 2", r"with \*\*"),
        ("a > 1 & a < 2", "bind tighter"),
        ("a = 2", "not valid"),
        ("aa + 1", "Did you mean 'a'"),
        ("min(a)", "takes 2"),
        ("a + 'x'", "text as a number"),
        ("1 + 1", "uses no raster"),
        ("-" * 500 + "a", "nests"),
        ("a+" * 9000 + "a", "at most"),
    ],
)
def test_anything_else_is_refused_and_never_run(expression, message):
    with pytest.raises(rg.InputError, match=message):
        rg.calc(expression, inputs={"a": raster([[1, 2]])})
    assert not Path("made").exists()


def test_an_empty_tile_can_be_filled():
    assert (streamed(rg.calc("fill(a, 2)", inputs={"a": raster(np.full((3, 3), nan))})) == 2).all()


def test_series_meet_on_their_common_days_and_static_rasters_repeat():
    inputs = {
        "a": series([1, 2, 3]),
        "b": series([10, 20, 30], "2020-01-02"),
        "c": degrees([[0, 1], [2, 3]]),
    }
    result = rg.calc("a + b + c", inputs=inputs, units="degC")
    assert_array_equal(result[:, 1, 1], [15, 26])
    assert (result.time[0], result.units) == (np.datetime64("2020-01-02"), "degC")


def test_different_grids_are_listed():
    with pytest.raises(
        rg.InputError, match=r"(?s)regrid.*a: 1 x 2 cells of 10 x 10.*b: 1 x 2 cells of 20"
    ):
        rg.calc("a + b", inputs={"a": raster([[1, 2]]), "b": raster([[1, 2]], dx=20)})
