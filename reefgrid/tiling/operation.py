"""Declaring an operation: one typed function that serves Python and catalogs alike.

Between operations a catalog passes layers, so it never pays for importing xarray or dask.
"""

import functools
import inspect
import numbers
import re
import sys
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from reefgrid.errors import InputError, suggest
from reefgrid.garbage import collection_paused
from reefgrid.locations import Url, as_location
from reefgrid.tiling.layer import Layer

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    type Raster = xr.DataArray | Layer
    type Table = pd.DataFrame
    Level = str
else:

    class Raster:
        """In a signature: a DataArray, or in a catalog the name of a raster."""

    class Table:
        """In a signature: a DataFrame, or in a catalog the name of a table."""

    class Level(str):
        """In a signature: a category's name. A catalog's names of sources and steps come first."""


_rehearsing: ContextVar[bool] = ContextVar("rehearsing", default=False)


def is_instance(value: object, module: str, name: str) -> bool:
    """isinstance, without importing the module: there is no instance until someone has."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def is_raster(value: object) -> bool:
    return isinstance(value, Layer) or is_instance(value, "xarray", "DataArray")


def is_table(value: object) -> bool:
    return is_instance(value, "pandas", "DataFrame")


def is_figure(value: object) -> bool:
    return is_instance(value, "reefgrid.figures.picture", "Picture")


def as_layer(raster: Any, argument: str) -> Layer:
    """The normal form: (time?, y, x), north-up, regular, unpacked, and NaN for nodata."""
    if isinstance(raster, Layer):
        return raster
    if not is_raster(raster):
        hint = "Open files with open_raster()."
        if is_instance(raster, "xarray", "Dataset"):
            hint = f"Pick a variable: {', '.join(map(str, raster.data_vars))}."
        message = f"`{argument}` must be a raster (a DataArray), not {type(raster).__name__}."
        raise InputError(f"{message} {hint}", argument)
    from reefgrid.tiling.from_xarray import from_dataarray

    return from_dataarray(raster, argument)


@dataclass(frozen=True)
class Operation:
    function: Callable[..., Any]
    is_eager: bool = False

    @property
    def name(self) -> str:
        return self.function.__name__

    @functools.cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function).parameters

    @functools.cached_property
    def hints(self) -> dict[str, Any]:
        return typing.get_type_hints(self.function)

    def call(
        self, arguments: Mapping[str, Any], name: str | None = None, rehearse: bool = False
    ) -> Any:
        """Run with checked arguments. A raster comes back as a layer, named `name` if given."""
        given = {key: self._prepare(key, value) for key, value in arguments.items()}
        complete = {key: each.default for key, each in self.parameters.items()} | given
        token = _rehearsing.set(rehearse or is_rehearsing())
        try:
            result = self.function(**complete)
        finally:
            _rehearsing.reset(token)
        if not isinstance(result, Layer):
            return result
        meaning = replace(result.meaning, name=name or result.meaning.name)
        shown = ", ".join(f"{k}={_show(v)}" for k, v in complete.items() if v is not None)
        return result.described(
            meaning, [*result.history, f"{meaning.name} = {self.name}({shown})"]
        )

    @functools.cached_property
    def descriptions(self) -> dict[str, str]:
        """What the docstring says of each argument."""
        entries = parameter_docs(self.function)
        return {name: text for names, text in entries.items() for name in names.split(", ")}

    def choices(self, argument: str) -> list[str]:
        """The words that an argument is limited to, if it is."""
        options = alternatives(self.hints[argument])
        items = [
            x
            for each in options
            if typing.get_origin(each) is Sequence
            for x in alternatives(typing.get_args(each)[0])
        ]
        literals = [x for x in dict.fromkeys([*options, *items]) if typing.get_origin(x) is Literal]
        return [choice for each in literals for choice in typing.get_args(each)]

    def _prepare(self, argument: str, value: Any) -> Any:
        options, choices = alternatives(self.hints[argument]), self.choices(argument)
        if value is None and type(None) in options:
            return None
        takes_list = any(typing.get_origin(each) is Sequence for each in options)
        for word in value if takes_list and isinstance(value, list | tuple) else [value]:
            if choices and word not in choices and not hasattr(word, "parts"):
                raise InputError(
                    f"`{argument}` cannot be '{word}'. {suggest(word, choices)}", argument
                )
        if Sequence[int] in options and isinstance(value, numbers.Integral):
            return [value]
        if options == (bool,) and value not in (True, False):
            raise InputError(f"`{argument}` must be True or False, not {value!r}.", argument)
        if Raster in options and is_raster(value):
            return as_layer(value, argument)
        if Path in options and isinstance(value, str):
            return as_location(value)
        if Path in options and isinstance(value, list | tuple):
            return [as_location(each) if isinstance(each, str) else each for each in value]
        if options[0] is int and str not in options and not isinstance(value, numbers.Integral):
            raise InputError(f"`{argument}` must be a whole number, not {value!r}.", argument)
        return value


def parameter_docs(function: Callable[..., Any]) -> dict[str, str]:
    listing = (inspect.getdoc(function) or "").partition("Parameters\n----------\n")[2]
    entries = re.findall(r"^(\S.*)\n((?:    .*\n?)+)", listing, re.MULTILINE)
    return {names: " ".join(text.split()) for names, text in entries}


def alternatives(hint: Any) -> tuple[Any, ...]:
    return typing.get_args(hint) if isinstance(hint, types.UnionType) else (hint,)


def _show(value: Any) -> str:
    """An argument for the record. Folders are left out: they say who and where the user is."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {_show(each)}" for key, each in value.items()) + "}"
    if isinstance(value, Path | Url):
        return repr(value.name)
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_show, value[:8])) + ", ..." * (len(value) > 8) + "]"
    if isinstance(value, str | numbers.Number):
        return repr(value) if isinstance(value, str) else str(value)
    if is_raster(value):
        return repr(value) if isinstance(value, Layer) else str(value.name or "raster")
    return getattr(value, "summary", None) or getattr(value, "__name__", type(value).__name__)


def rehearsed[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark an operation that computes at once.

    While `is_rehearsing`, it makes its checks and gives a result of the right shape without the
    work.
    """
    function.is_eager = True  # type: ignore[attr-defined]
    return function


def is_rehearsing() -> bool:
    """Whether a catalog is being checked, so that the values in tables may be stand-ins."""
    return _rehearsing.get()


@overload
def operation[**Arguments](
    function: Callable[Arguments, Layer],
) -> Callable[Arguments, xr.DataArray]: ...
@overload
def operation[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]: ...
def operation(function: Callable[..., Any]) -> Callable[..., Any]:
    """The public face of `function`: arguments are checked, and a layer becomes a DataArray."""
    declared = Operation(function, hasattr(function, "is_eager"))

    @functools.wraps(function)
    def public(*args: Any, **kwargs: Any) -> Any:
        result = declared.call(inspect.signature(function).bind(*args, **kwargs).arguments)
        if not isinstance(result, Layer):
            return result
        with collection_paused():
            from reefgrid.tiling.to_xarray import to_dataarray

        return to_dataarray(result)

    public.operation = declared  # type: ignore[attr-defined]
    return public
