"""What a raster's values stand for."""

import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

Kind = Literal["continuous", "angle", "classes", "mask", "date", "shade"]

DAYS_SINCE_1970 = "days since 1970-01-01"
# For `positive`: it was stated, but the values have been changed since.
UNKNOWN = "unknown"
_CLASS_TYPES = (np.dtype("uint8"), np.dtype("int8"))


@dataclass(frozen=True)
class Meaning:
    """`kind` decides how values may be averaged: only continuous ones may."""

    name: str
    units: str | None = None
    long_name: str | None = None
    kind: Kind = "continuous"
    positive: str | None = None
    # The date or period that a static raster was selected from.
    date: str | None = None
    # The codes of classes, each with its name.
    labels: tuple[tuple[int, str], ...] = ()
    # What an index was summed from, which its units do not say.
    basis: str | None = None

    @property
    def is_categorical(self) -> bool:
        return self.kind in ("classes", "mask", "date")

    @classmethod
    def from_attrs(cls, name: object, attrs: Mapping[str, Any], dtype: np.dtype[Any]) -> Meaning:
        """Read CF attributes, or those that `attrs` wrote. Unscaled bytes are taken as classes."""

        def text(key: str) -> str | None:
            value = attrs.get(key)
            return (value.strip() or None) if isinstance(value, str) else None

        kind: Any = text("kind")
        if dtype == np.bool_:
            kind = "mask"
        elif kind not in get_args(Kind):
            unscaled_bytes = dtype in _CLASS_TYPES and attrs.get("scale_factor", 1) == 1
            kind = "classes" if unscaled_bytes or "flag_values" in attrs else "continuous"
        positive = (text("positive") or "").lower() or None
        if positive is None and (text("standard_name") or "").startswith("sea_floor_depth"):
            positive = "down"
        labels: Any = ()
        with contextlib.suppress(ValueError, AttributeError):
            labels = tuple((int(k), str(x)) for k, x in json.loads(text("labels") or "{}").items())
        return cls(
            name=str(name),
            units=text("units"),
            long_name=text("long_name"),
            kind=kind,
            positive=positive,
            date=text("date"),
            labels=labels,
            basis=text("basis"),
        )

    @property
    def attrs(self) -> dict[str, str]:
        attrs = {
            "units": self.units,
            "long_name": self.long_name,
            "positive": self.positive,
            "kind": None if self.kind == "continuous" else self.kind,
            "date": self.date,
            "basis": self.basis,
        }
        if self.labels and self.kind == "classes":
            attrs["labels"] = json.dumps(dict(self.labels))
        return {key: value for key, value in attrs.items() if value is not None}
