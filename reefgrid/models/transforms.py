"""Centring, scaling and Yeo-Johnson's power, as a model stores them."""

from dataclasses import dataclass, replace

import numpy as np

from reefgrid_kernels.jit import Array

_MOST_POWER = 5


def _bent(logs: Array | float, power: float) -> Array:
    return np.asarray(np.expm1(power * logs) / power if abs(power) > 1e-12 else logs)


@dataclass(frozen=True)
class Transform:
    """Yeo-Johnson's transform with a `power` (1 changes nothing), less `centre`, over `scale`.

    With a large power, values far from 0, such as years, would all round to one number. So for
    values of one sign it is measured from their `anchor`: the signed mean of log(1 + |x|).
    """

    centre: float = 0.0
    scale: float = 1.0
    power: float = 1.0
    anchor: float = 0.0

    @classmethod
    def learn(cls, values: Array, method: str) -> Transform:
        bend = cls()
        if method == "yeo_johnson" and np.ptp(values):
            from scipy import optimize

            logs = np.sign(values) * np.log1p(np.abs(values))
            anchor = float(logs.mean()) if values.min() >= 0 or values.max() < 0 else 0.0

            def deviance(power: float) -> float:
                bend = cls(power=power, anchor=anchor)
                with np.errstate(over="ignore", invalid="ignore"):
                    variance = np.nan_to_num(bend(values).var(), nan=np.inf)
                return float(np.log(variance) + 2 * bend._shift - 2 * (power - 1) * logs.mean())

            best = optimize.fminbound(deviance, -_MOST_POWER, _MOST_POWER, xtol=1e-8)
            bend = cls(power=float(best), anchor=anchor)
        bent = bend(values)
        return replace(bend, centre=float(bent.mean()), scale=float(bent.std(ddof=1)) or 1.0)

    @property
    def _shift(self) -> float:
        """The log of the factor by which measuring from the anchor shrinks the values."""
        return abs(self.anchor) * (self.power if self.anchor >= 0 else 2 - self.power)

    def __call__(self, values: Array) -> Array:
        values = np.asarray(values, float)
        if self.power != 1:
            sign = 1 if self.anchor >= 0 else -1
            anchor = abs(self.anchor)
            power = 1 + sign * (self.power - 1)
            logs = np.log1p(np.abs(values))
            bent = sign * _bent(logs - anchor, power)
            if (is_opposite := sign * values < 0).any():
                beyond = _bent(logs[is_opposite], 2 - power) + _bent(anchor, power)
                bent[is_opposite] = -sign * beyond * np.exp(-self._shift)
            values = bent
        return (values - self.centre) / self.scale
