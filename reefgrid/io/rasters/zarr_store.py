"""Zarr stores, local or remote, through xarray's reading of their conventions."""

import asyncio
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from reefgrid.errors import InputError, needs_extra
from reefgrid.io.rasters.containers import Container, Spans
from reefgrid.locations import Location, Url
from reefgrid_kernels.jit import Array

with needs_extra("zarr", "Reading Zarr"):
    import zarr


class _RemoteStore(zarr.storage.MemoryStore):
    """Gets each key through the download cache. It cannot list them."""

    url: Url

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        from reefgrid.io.remote.cache import Remote
        from reefgrid.io.remote.transport import Unavailable

        def fetch() -> bytes | None:
            try:
                file = Remote.find(self.url / key)
            except Unavailable as error:
                # A chunk of only fill values is not stored. Unless it may be listed, S3 answers 403
                # for what is absent, which can be believed only of the metadata that zarr tries.
                is_metadata = key.rpartition("/")[2].startswith((".z", "zarr.json"))
                if error.status == 404 or (error.status == 403 and is_metadata):
                    return None
                raise
            with file.open() as content:
                start = getattr(byte_range, "start", getattr(byte_range, "offset", 0))
                suffix, end = getattr(byte_range, "suffix", None), getattr(byte_range, "end", None)
                content.seek(-suffix, 2) if suffix else content.seek(start)
                return content.read(end - start) if end else content.read(file.size or -1)

        data = await asyncio.to_thread(fetch)
        prototype = prototype or zarr.core.buffer.default_buffer_prototype()
        return None if data is None else prototype.buffer.from_bytes(data)

    def with_read_only(self, read_only: bool = False) -> _RemoteStore:
        return self


class ZarrStore(Container):
    def __init__(self, path: Location) -> None:
        store: Any = path
        if isinstance(path, Url):
            store = _RemoteStore(read_only=True)
            store.url = path
        try:
            self._file = xr.open_zarr(
                store, chunks=None, decode_cf=False, consolidated=store is not path
            )
        except (FileNotFoundError, ValueError, KeyError) as error:
            if store is path or isinstance(error, InputError):
                raise
            raise InputError(
                f"{path} shows no consolidated Zarr metadata. Check the address and the login, or "
                "run zarr.consolidate_metadata on the store.",
                "path",
            ) from None

    def variables(self) -> dict[str, tuple[str, ...]]:
        return {name: variable.dims for name, variable in self._file.variables.items()}

    def attrs(self, name: str, only: Iterable[str] | None = None) -> dict[str, Any]:
        attrs, dtype = dict(self._variable(name).attrs), self.dtype(name)
        for key in attrs.keys() & {"valid_min", "valid_max", "valid_range"}:  # JSON lost the type.
            limits = np.asarray(attrs[key])
            attrs[key] = limits.astype(
                dtype if limits.dtype.kind == "i" and dtype.kind in "iu" else float
            )[()]
        return attrs

    def _variable(self, name: str) -> Any:
        return self._file.variables[name]

    def chunk_shape(self, name: str) -> tuple[int, ...]:
        return tuple(self._variable(name).encoding.get("chunks") or ())

    def read(self, name: str, spans: Spans = ()) -> Array:
        return np.asarray(self._variable(name)[tuple(slice(*span) for span in spans)])
