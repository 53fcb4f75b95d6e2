"""Holders of named arrays, and the two that NetCDF files are, for many threads.

netCDF-C is not used: it is unsafe across threads, and inflates under one lock as h5py does.
"""

import contextlib
import copy
import functools
import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import deflate
import h5py
import numpy as np
from h5py import h5a, h5d, h5ds, h5f, h5s, h5z

from reefgrid.errors import InputError
from reefgrid.io.files import found, local_copy
from reefgrid.locations import Location
from reefgrid_kernels import cells
from reefgrid_kernels.jit import Array

Spans = Sequence[tuple[int, int]]
Chunks = Iterator[tuple[tuple[int, ...], Array]]

_HDF5_BOOKKEEPING = {"DIMENSION_LIST", "REFERENCE_LIST", "CLASS", "NAME"}
_INFLATED_HERE: tuple[list[int], ...] = (
    [],
    [h5z.FILTER_DEFLATE],
    [h5z.FILTER_SHUFFLE, h5z.FILTER_DEFLATE],
)


def _plain(value: Any) -> Any:
    """An attribute as text, a numpy scalar or an array."""
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.reshape(())[()]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


class Container:
    _file: Any

    def reopener(self) -> Callable[[], Container]:
        """How a task, in any thread or process, gets one like this."""
        return functools.partial(copy.copy, self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def __contains__(self, name: str) -> bool:
        return name in self.variables()

    def variables(self) -> dict[str, tuple[str, ...]]:
        """Each variable's dimensions."""
        raise NotImplementedError

    def attrs(self, name: str, only: Iterable[str] | None = None) -> dict[str, Any]:
        raise NotImplementedError

    def _variable(self, name: str) -> Any:
        raise NotImplementedError

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(self._variable(name).shape)

    def dtype(self, name: str) -> np.dtype[Any]:
        dtype = np.dtype(self._variable(name).dtype)
        return dtype if dtype.isnative else dtype.newbyteorder("=")

    def chunk_shape(self, name: str) -> tuple[int, ...]:
        """Empty if the variable is not chunked."""
        return ()

    def is_linked(self, name: str) -> bool:
        """Whether the variable's values lie in other files."""
        return False

    def last_dimension_is(self, name: str, dimension: str) -> bool:
        return self.variables()[name][-1] == dimension

    def read(self, name: str, spans: Spans = ()) -> Array:
        raise NotImplementedError

    def chunks(self, name: str, spans: Spans) -> Chunks:
        """Arrays that together hold the spans, each with the index of its first value."""
        yield tuple(start for start, _ in spans), self.read(name, spans)


class _NetCdf(Container):
    def __init__(self, path: Location) -> None:
        self._path = path

    def reopener(self) -> Callable[[], Container]:
        return functools.partial(type(self), self._path)

    def __exit__(self, *_: object) -> None:
        self._file.close()


class Classic(_NetCdf):
    def __init__(self, path: Location) -> None:
        from scipy.io import netcdf_file

        super().__init__(path)
        self._file = netcdf_file(local_copy(path), mmap=True)

    def __contains__(self, name: str) -> bool:
        return name in self._file.variables

    def variables(self) -> dict[str, tuple[str, ...]]:
        return {name: variable.dimensions for name, variable in self._file.variables.items()}

    def attrs(self, name: str, only: Iterable[str] | None = None) -> dict[str, Any]:
        return {key: _plain(value) for key, value in self._file.variables[name]._attributes.items()}

    def _variable(self, name: str) -> Any:
        return self._file.variables[name].data

    def read(self, name: str, spans: Spans = ()) -> Array:
        return np.array(
            self._variable(name)[tuple(slice(*span) for span in spans)], self.dtype(name)
        )


class Hdf5(_NetCdf):
    """Through h5py's low-level interface, which opens a series of files in half the time."""

    def __init__(self, path: Location) -> None:
        super().__init__(path)
        self._remote = None if isinstance(path, Path) else h5py.File(found(path).open("rb"))
        if self._remote is None:
            self._file = h5f.open(os.fsencode(str(path)), h5f.ACC_RDONLY)
        else:
            self._file = self._remote.id
        self._datasets: dict[str, Any] = {}

    def __exit__(self, *_: object) -> None:
        self._datasets.clear()
        (self._remote or self._file).close()

    def __contains__(self, name: str) -> bool:
        return (
            name in h5py.Group(self._file)
            if "/" in name
            else self._file.links.exists(name.encode())
        )

    def variables(self) -> dict[str, tuple[str, ...]]:
        def dimension(dataset: Any, axis: int) -> str:
            scales = dataset.dims[axis].values() or [dataset]
            return str(scales[0].name).lstrip("/")

        items: dict[str, Any] = {}
        h5py.Group(self._file).visititems(items.__setitem__)
        return {
            name: tuple(dimension(item, axis) for axis in range(item.ndim))
            for name, item in items.items()
            if isinstance(item, h5py.Dataset)
            and not str(_plain(item.attrs.get("NAME"))).startswith("This is a netCDF dimension")
        }

    def attrs(self, name: str, only: Iterable[str] | None = None) -> dict[str, Any]:
        dataset = self._variable(name)
        if only is None:
            only = set(h5py.Dataset(dataset).attrs) - _HDF5_BOOKKEEPING
        found = {}
        for key in only:
            if h5a.exists(dataset, key.encode()):
                attribute = h5a.open(dataset, key.encode())
                if (shape := attribute.shape) is not None:
                    attribute.read(value := np.empty(shape, attribute.dtype))
                    found[key] = _plain(value)
        return found

    def _variable(self, name: str) -> Any:
        if name not in self._datasets:
            self._datasets[name] = h5d.open(self._file, name.encode())
        return self._datasets[name]

    def chunk_shape(self, name: str) -> tuple[int, ...]:
        storage = self._variable(name).get_create_plist()
        return tuple(storage.get_chunk()) if storage.get_layout() == h5d.CHUNKED else ()

    def is_linked(self, name: str) -> bool:
        dataset = self._variable(name)
        storage = dataset.get_create_plist()
        is_elsewhere = dataset.fileno != self._file.fileno
        return (
            is_elsewhere or storage.get_layout() == h5d.VIRTUAL or storage.get_external_count() > 0
        )

    def last_dimension_is(self, name: str, dimension: str) -> bool:
        if dimension not in self:
            return super().last_dimension_is(name, dimension)
        dataset = self._variable(name)
        return bool(h5ds.is_attached(dataset, self._variable(dimension), dataset.rank - 1))

    def read(self, name: str, spans: Spans = ()) -> Array:
        dataset = self._variable(name)
        if spans:
            return np.asarray(h5py.Dataset(dataset)[tuple(slice(*span) for span in spans)])
        dataset.read(h5s.ALL, h5s.ALL, values := np.empty(dataset.shape, self.dtype(name)))
        return values

    def chunks(self, name: str, spans: Spans) -> Chunks:
        """Fetch deflated chunks raw, and inflate them outside HDF5's lock."""
        dataset, shape = self._variable(name), self.chunk_shape(name)
        storage = dataset.get_create_plist()
        filters = [storage.get_filter(index)[0] for index in range(storage.get_nfilters())]
        dtype = dataset.dtype
        # HDF5 is the quicker at gathering tiny chunks.
        if math.prod(shape) < 4096 or filters not in _INFLATED_HERE or dtype.byteorder == ">":
            yield from super().chunks(name, spans)
            return
        starts = (range(a - a % size, b, size) for (a, b), size in zip(spans, shape, strict=True))
        for start in itertools.product(*starts):
            skipped_filters, raw = 1, b""
            with contextlib.suppress(RuntimeError, OSError):  # A chunk that was never written.
                skipped_filters, raw = dataset.read_direct_chunk(start)
            if skipped_filters:
                yield (
                    start,
                    self.read(name, [(a, a + n) for a, n in zip(start, shape, strict=True)]),
                )
                continue
            size = math.prod(shape) * dtype.itemsize
            values = np.frombuffer(
                deflate.zlib_decompress(raw, size) if filters else bytearray(raw), "u1"
            )
            if h5z.FILTER_SHUFFLE in filters:
                planes, values = values, np.empty(math.prod(shape), f"u{dtype.itemsize}")
                cells.unshuffle(planes.reshape(dtype.itemsize, values.size), values)
            yield start, values.view(dtype).reshape(shape)


def open_netcdf(path: Location, signature: bytes) -> Container:
    if signature == b"CDF\x05":
        raise InputError(f"{path} is in the CDF-5 format. Convert it with `nccopy -k nc4`.")
    return Classic(path) if signature.startswith(b"CDF") else Hdf5(path)
