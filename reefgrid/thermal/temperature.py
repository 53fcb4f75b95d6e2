"""Reading a layer as sea temperature, and refusing one whose values contradict its label."""

from dataclasses import dataclass, field, replace

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.units import CELSIUS, KELVIN, UNLABELLED_KELVIN_ABOVE, temperature_scale
from reefgrid.grid.window import Window
from reefgrid.temporal.grouping import Groups, Reduced
from reefgrid.temporal.reductions import Running
from reefgrid.tiling import blocks
from reefgrid.tiling.buffers import allocate
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import Mapped
from reefgrid_kernels import heat
from reefgrid_kernels.jit import Array

_KELVIN_ABOVE = {KELVIN: -np.inf, CELSIUS: np.inf, None: UNLABELLED_KELVIN_ABOVE}


@dataclass(frozen=True)
class Thermometer:
    # Only for messages, so it does not count in what identifies a result.
    name: str = field(repr=False)
    scale: str | None

    @classmethod
    def of(cls, layer: Layer, argument: str) -> Thermometer:
        units = layer.meaning.units
        if units and temperature_scale(units) is None:
            raise InputError(
                f"'{layer}' is in '{units}', but `{argument}` must be a temperature in Celsius or "
                "kelvin. Choose another variable, convert it with `calc`, or correct its `units`.",
                argument,
            )
        return cls(layer.meaning.name, temperature_scale(units))

    @property
    def kelvin_above(self) -> np.float32:
        return np.float32(_KELVIN_ABOVE[self.scale])

    def celsius(self, window: Window, block: Array) -> Array:
        out = allocate(block.shape)
        if not heat.to_celsius(blocks.dense(block).ravel(), self.kelvin_above, out.ravel()):
            is_implausible = (out < heat.COLDEST_SEA) | (out > heat.WARMEST_SEA)
            raise self._implausible(float(block[is_implausible][0]))
        return out

    def _implausible(self, value: float) -> InputError:
        label = f"is labelled {self.scale} but " if self.scale else ""
        remedy = "If that marks missing data, give it as `nodata`; otherwise check the `units`."
        for scale, zero in ((CELSIUS, 0), (KELVIN, heat.ZERO_CELSIUS)):
            if heat.COLDEST_SEA <= value - zero <= heat.WARMEST_SEA and value != 0:
                remedy = f"If it is in {scale}, give `units: {scale}`, or set its units attribute."
        return InputError(
            f"'{self.name}' {label}holds {value:g}, outside the {heat.COLDEST_SEA:g} to "
            f"{heat.WARMEST_SEA:g} °C of any sea. {remedy}",
            about=self.name,
        )


def in_celsius(layer: Layer, argument: str) -> Layer:
    thermometer = Thermometer.of(layer, argument)
    meaning = replace(layer.meaning, units=CELSIUS)
    return Mapped(thermometer.celsius, [layer], meaning, identity=("°C", thermometer.scale))


@dataclass(frozen=True)
class _MeanCelsius(Running):
    thermometer: Thermometer = field(kw_only=True)

    def advance(self, values: Array, days: Array, *states: Array) -> None:
        if not heat.sum_celsius(values, self.thermometer.kelvin_above, *states):
            self.thermometer.celsius(Window(0, 0, 0, 0), values)  # Raises, naming the value.


def mean_celsius(groups: Groups, min_coverage: float) -> Layer:
    """Each value is checked, since one stray fill value could leave a mean plausible."""
    reduction = _MeanCelsius("mean", thermometer=Thermometer.of(groups.source, "sst"))
    return Reduced(groups, reduction, replace(groups.source.meaning, units=CELSIUS), min_coverage)
