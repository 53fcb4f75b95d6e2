"""Layers of weighted sums: neural networks, and the form in which simpler models are evaluated."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from reefgrid.models.design import Design, Method, Settings, require, require_shapes
from reefgrid_kernels import surfaces
from reefgrid_kernels.jit import Array

LINKS = {"identity": surfaces.IDENTITY, "logit": surfaces.LOGIT, "softmax": surfaces.SOFTMAX}
# Above this many rows, L-BFGS's whole passes cost more than Adam's batches.
_MOST_ROWS_FOR_LBFGS = 20_000


def responses(links: Array, link: str) -> Array:
    """From (output, row) links, which it overwrites. A lone output loses its axis."""
    if link != "identity":
        surfaces.apply_link(links, LINKS[link])
    return links[0] if len(links) == 1 else links


@dataclass(frozen=True, eq=False)
class Network:
    """Each layer is (unit, 1 + input), bias first. The first may also take the columns' squares."""

    centres: Array
    scales: Array
    layers: tuple[Array, ...]
    link: str

    @classmethod
    def of(cls, weights: Array, link: str = "identity") -> Network:
        """One layer, on the columns as they are."""
        return cls(np.zeros(weights.shape[1] - 1), np.ones(weights.shape[1] - 1), (weights,), link)

    def check(self, n_columns: int) -> None:
        require_shapes("float64", (self.centres, (n_columns,)), (self.scales, (n_columns,)))
        require(self.link in LINKS and self._sizes[0] in (n_columns, 2 * n_columns))
        shapes = [(units, 1 + inputs) for inputs, units in itertools.pairwise(self._sizes)]
        require_shapes("float64", *zip(self.layers, shapes, strict=True))

    @property
    def _sizes(self) -> list[int]:
        return [self.layers[0].shape[1] - 1, *map(len, self.layers)]

    def links(self, values: Array) -> Array:
        out = np.empty((len(self.layers[-1]), values.shape[1]))
        weights = np.concatenate([layer.ravel() for layer in self.layers])
        sizes = np.array(self._sizes)
        values = np.ascontiguousarray(values)
        surfaces.feed_forward(values, self.centres, self.scales, sizes, weights, out)
        return out

    def predict(self, values: Array) -> Array:
        return responses(self.links(values), self.link)


def _train(design: Design, settings: Settings) -> Network:
    from sklearn import neural_network

    kind = neural_network.MLPClassifier if design.classes else neural_network.MLPRegressor
    hidden: Sequence[int] = np.atleast_1d(settings.get("hidden", 16)).tolist()
    solver = "lbfgs" if design.response.size <= _MOST_ROWS_FOR_LBFGS else "adam"
    centre, scale = (0, 1) if design.classes else (design.response.mean(), design.response.std())
    network = kind(
        hidden_layer_sizes=hidden,
        solver=solver,
        alpha=settings.get("l2", 3.0),
        random_state=settings["seed"],
    )
    network.fit(design.standardised(), (design.response - centre) / scale)
    pairs = zip(network.intercepts_, network.coefs_, strict=True)
    layers = [np.column_stack([bias, weights.T]) for bias, weights in pairs]
    layers[-1] *= scale
    layers[-1][:, 0] += centre
    return Network(*design.standardising(), tuple(layers), link_for(design))


def link_for(design: Design) -> str:
    if not design.classes:
        return "identity"
    return "logit" if design.is_binary else "softmax"


def _ranges(design: Design, settings: Settings) -> dict[str, Any]:
    return {"hidden": [(4,), (8,), (16,), (32,), (8, 8), (16, 16)], "l2": (1e-2, 100.0)}


METHOD = Method(_train, ("probability", "suitability", "class", "value"), ("hidden", "l2"), _ranges)
