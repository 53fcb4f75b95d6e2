"""Zarr stores, local or remote, with the dimensions and fill values that xarray writes."""

import asyncio
import base64
from collections.abc import Iterable
from typing import Any

import numpy as np

from reefgrid.errors import InputError, needs_extra
from reefgrid.io.rasters.containers import Container, Spans
from reefgrid.locations import Location, Url
from reefgrid_kernels.jit import Array

with needs_extra("zarr", "Reading Zarr"):
    import zarr

# It decodes a read's chunks in one call. The default's coroutines pay only over a network.
_LOCAL_PIPELINE = {"codec_pipeline.path": "zarr.core.codec_pipeline.FusedCodecPipeline"}


class _RemoteStore(zarr.storage.MemoryStore):
    """Gets each key through the download cache. It cannot list them."""

    url: Url

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        options = {"prototype": prototype, "byte_range": byte_range}
        return await asyncio.to_thread(self.get_sync, key, **options)

    def get_sync(self, key: str, *, prototype: Any = None, byte_range: Any = None) -> Any:
        from reefgrid.io.remote.cache import Remote
        from reefgrid.io.remote.transport import Unavailable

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
            data = content.read(end - start) if end else content.read(file.size or -1)
        return (prototype or zarr.core.buffer.default_buffer_prototype()).buffer.from_bytes(data)

    def with_read_only(self, read_only: bool = False) -> _RemoteStore:
        return self


class ZarrStore(Container):
    def __init__(self, path: Location) -> None:
        store: Any = path
        if isinstance(path, Url):
            store = _RemoteStore(read_only=True)
            store.url = path
        try:
            with zarr.config.set(_LOCAL_PIPELINE if store is path else {}):
                group = zarr.open_group(store, mode="r", use_consolidated=store is not path)
                self._file = dict(sorted(group.arrays()))
        except (FileNotFoundError, ValueError, KeyError) as error:
            if store is path or isinstance(error, InputError):
                raise
            raise InputError(
                f"{path} shows no consolidated Zarr metadata. Check the address and the login, or "
                "run zarr.consolidate_metadata on the store.",
                "path",
            ) from None

    def variables(self) -> dict[str, tuple[str, ...]]:
        return {name: _dimensions(name, array) for name, array in self._file.items()}

    def attrs(self, name: str, only: Iterable[str] | None = None) -> dict[str, Any]:
        array, dtype = self._variable(name), self.dtype(name)
        attrs = dict(array.attrs)
        if array.metadata.zarr_format == 2 and array.fill_value is not None:
            attrs["_FillValue"] = array.fill_value
        elif dtype.kind == "f" and isinstance(fill := attrs.get("_FillValue"), str):
            attrs["_FillValue"] = np.frombuffer(base64.b64decode(fill), "<f8")[0]
        for key in attrs.keys() & {"valid_min", "valid_max", "valid_range"}:  # JSON lost the type.
            limits = np.asarray(attrs[key])
            attrs[key] = limits.astype(
                dtype if limits.dtype.kind == "i" and dtype.kind in "iu" else float
            )[()]
        return attrs

    def _variable(self, name: str) -> Any:
        return self._file[name]

    def chunk_shape(self, name: str) -> tuple[int, ...]:
        return tuple(self._variable(name).chunks)

    def read(self, name: str, spans: Spans = ()) -> Array:
        return np.asarray(self._variable(name)[tuple(slice(*span) for span in spans)])


def _dimensions(name: str, array: Any) -> tuple[str, ...]:
    named = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    if len(named or ()) != array.ndim:
        message = f"The Zarr array '{name}' does not name its dimensions."
        raise InputError(f"{message} Write the store with xarray or GDAL, which do.", "path")
    return tuple(named or ())
