"""An ERDDAP griddap dataset, of which only the cells and dates that are read get fetched."""

import json
import threading
import time
import uuid
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from reefgrid.errors import InputError
from reefgrid.io.cache import cache_folder
from reefgrid.io.rasters.containers import Classic, Container, Spans
from reefgrid.io.remote.cache import save
from reefgrid.io.remote.transport import get
from reefgrid.locations import Url
from reefgrid_kernels.jit import Array

_DTYPES = {"byte": "i1", "ubyte": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_DTYPES |= {"float": "f4"}
# Near-real-time days are replaced by better ones, and ERDDAP gives replies no version.
_SETTLED_AFTER_DAYS = 30
# Its administrators block clients that send several requests at once.
_ONE_AT_A_TIME = threading.Lock()


class Erddap(Container):
    def __init__(self, url: Url) -> None:
        base, _, dataset = url.parts.path.rpartition("/griddap/")
        dataset = dataset.strip("/").partition(".")[0]
        self._address = url.parts._replace(path=f"{base}/griddap/{dataset}.nc", fragment="")
        info = Url(self._address._replace(path=f"{base}/info/{dataset}/index.json").geturl())
        self._dimensions: dict[str, tuple[str, ...]] = {}
        self._dtypes: dict[str, str] = {}
        self._attrs: dict[str, dict[str, Any]] = {}
        for row, name, key, kind, value in get(info, None, lambda x: json.loads(b"".join(x.body)))[
            "table"
        ]["rows"]:
            dtype = _DTYPES.get(kind, "f8")
            if row != "attribute":
                self._dimensions[name] = (name,) if row == "dimension" else tuple(value.split(", "))
                self._dtypes[name] = dtype
            elif kind in ("String", "char"):
                self._attrs.setdefault(name, {})[key] = value
            elif key != "actual_range":
                numbers = np.array(value.split(","), float).astype(dtype)
                self._attrs.setdefault(name, {})[key] = numbers[0] if numbers.size == 1 else numbers
        axes = [name for name, dimensions in self._dimensions.items() if dimensions == (name,)]
        self._axes = {name: self._request(name, [name], None)[name] for name in axes}

    def variables(self) -> dict[str, tuple[str, ...]]:
        return self._dimensions

    def attrs(self, name: str, only: Iterable[str] | None = None) -> dict[str, Any]:
        return self._attrs.get(name, {})

    def _variable(self, name: str) -> Any:
        shape = [self._axes[dimension].size for dimension in self._dimensions[name]]
        return SimpleNamespace(shape=shape, dtype=self._dtypes[name])

    def read(self, name: str, spans: Spans = ()) -> Array:
        if name in self._axes:
            return self._axes[name]
        wanted = {
            d: self._axes[d][slice(*span)]
            for d, span in zip(self._dimensions[name], spans, strict=True)
        }
        # Ranges of indices include their ends, and servers refuse brackets that are not encoded.
        query = name + "".join(f"%5B{start}:1:{stop - 1}%5D" for start, stop in spans)
        is_settled = (
            "time" not in wanted or wanted["time"].max() < time.time() - _SETTLED_AFTER_DAYS * 86400
        )
        key = name, [values.tolist() for values in wanted.values()]
        answer = self._request(query, [name, *wanted], key if is_settled else None, wanted)
        return answer[name].astype(self._dtypes[name])

    def _request(
        self, query: str, names: list[str], key: object, expected: dict[str, Array] | None = None
    ) -> dict[str, Array]:
        """Some variables of a reply, which is kept in the cache under `key` if there is one."""
        url = Url(self._address._replace(query=query).geturl())
        path: Path = cache_folder("downloads", self._address, key or uuid.uuid4()) / "subset.nc"
        if not path.exists():
            with _ONE_AT_A_TIME:
                get(url, None, lambda reply: save(reply, path))
        is_kept = False
        try:
            with Classic(path) as file:
                answer = {name: file.read(name) for name in names}
            if not all(np.array_equal(answer[name], x) for name, x in (expected or {}).items()):
                raise InputError(
                    f"{url} changed while it was being read. Run again.", about=str(url)
                )
            is_kept = key is not None
            return answer
        finally:
            if not is_kept:
                path.unlink()
                path.parent.rmdir()
