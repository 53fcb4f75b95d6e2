"""Model files: a zip of JSON and numpy arrays. Loading one runs no code from it."""

import dataclasses
import functools
import importlib
import importlib.metadata
import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.units import format_bytes
from reefgrid.io.cache import cache_folder, is_remembering, recall, remember
from reefgrid.io.files import local_copy
from reefgrid.io.publishing import published
from reefgrid.locations import as_location
from reefgrid.models.model import Model
from reefgrid.models.plain import decode, encode
from reefgrid.tiling.fingerprints import digest
from reefgrid.tiling.operation import operation
from reefgrid_kernels.jit import Array

FORMAT_VERSION = 2
MAX_UNPACKED_BYTES = 4 * 10**9

_DESCRIPTION = "model.json"
# All that a file may hold. These classes' names and fields are the format.
_TYPES = {
    "model": ("Model", "Records"),
    "predictors": ("Predictor",),
    "terms": ("Term", "Factor"),
    "transforms": ("Transform",),
    "design": ("Pipeline", "Ensemble", "Classes"),
    "methods.linear": ("Linear",),
    "methods.forest": ("Forest",),
    "methods.boosting": ("Boosted",),
    "methods.maxent": ("Maxent",),
    "methods.network": ("Network",),
    "methods.svm": ("SupportVectors",),
    "methods.kmeans": ("Clusters",),
    "bayes.posterior": ("Posterior",),
    "bayes.layout": ("Layout",),
    "bayes.smooths": ("Process", "Tensor", "Margin"),
}


def save_model(model: Model, path: Path, compression: int = zipfile.ZIP_DEFLATED) -> None:
    """Write straight to `path`, which the caller publishes."""
    arrays: list[Array] = []
    description = {
        "format_version": FORMAT_VERSION,
        "written_by": {x: importlib.metadata.version(x) for x in ("reefgrid", "scikit-learn")},
        "model": encode(model, arrays),
    }
    with zipfile.ZipFile(path, "w", compression, compresslevel=1) as archive:
        with archive.open(_DESCRIPTION, "w") as file:
            file.write(json.dumps(description).encode())
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)


@operation
def load_model(path: Path | str) -> Model:
    """Open a model that was saved as a `.rgm` file.

    Parameters
    ----------
    path
        The file.
    """
    path = local_copy(as_location(path))
    try:
        with zipfile.ZipFile(path) as archive:
            return dataclasses.replace(_read(archive, path), files=(str(path.absolute()),))
    except Exception as error:
        if isinstance(error, InputError) and error.argument == "path":
            raise
        message = f"{path} is not a whole reefgrid model ({error})."
        raise InputError(f"{message} Copy it again, or fit it again.", "path") from error


def remembered(build: Callable[[], Model], *made_from: Any) -> Model:
    """A catalog keeps each model for its next run."""
    if not is_remembering():
        return build()
    path = cache_folder("stages", digest(*made_from)) / "model.rgm"
    if (model := recall(path, load_model)) is None:
        model = build()
        remember(path, functools.partial(_publish, model))
    return model


def _publish(model: Model, path: Path) -> None:
    with published(path) as draft:
        save_model(model, draft, zipfile.ZIP_STORED)


def _type_named(name: str) -> Any:
    for module, names in _TYPES.items():
        if name in names:
            return getattr(importlib.import_module(f"reefgrid.models.{module}"), name)
    raise ValueError(f"it holds an unknown '{name}'")


def _read(archive: zipfile.ZipFile, path: Path) -> Model:
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        limit = format_bytes(MAX_UNPACKED_BYTES)
        raise InputError(f"{path} unpacks to more than {limit}. Fit a smaller model.", "path")
    description = json.loads(archive.read(_DESCRIPTION))
    if (version := description["format_version"]) > FORMAT_VERSION:
        raise InputError(f"{path} is in model format {version}. Upgrade reefgrid.", "path")

    @functools.cache
    def array(name: int | str) -> Array:
        with archive.open(f"{name}.npy") as file:
            return np.asarray(np.lib.format.read_array(file, allow_pickle=False), order="C")

    if version > 1:
        node, arrays = description["model"], array
    else:
        node, arrays = _from_format_1(description, array)
    model: Model = decode(node, Model, _type_named, arrays)
    model.check()
    return model


def _from_format_1(old: dict[str, Any], array: Callable[[str], Array]) -> tuple[Any, Any]:
    """It held one glm or forest of plain columns, and an array for each of its fields."""
    if old["method"] == "glm":
        link = "logit" if array("logit") else "identity"
        estimator = _type_named("Linear")(array("estimates")[None], array("covariance"), link)
    else:
        fields = dataclasses.fields(forest := _type_named("Forest"))
        estimator = forest(*(array(each.name) for each in fields))
    arrays: list[Array] = []
    names = [each["name"] for each in old["predictors"]]
    results = old["tables"]
    factors = [{"type": "Factor", "kind": "column", "text": x, "names": [x]} for x in names]
    terms = [{"type": "Term", "factors": [factor]} for factor in factors]
    if table := results.get("coefficients"):
        results["coefficients"] = {key.replace("standard", "std"): x for key, x in table.items()}
    if old["outcome"] == "probability":
        results["threshold"] = results["metrics"]["threshold"][0]
    node = {key: old[key] for key in ("method", "response", "outcome", "settings")}
    node |= {
        "type": "Model",
        "results": results,
        "predictors": [each | {"type": "Predictor"} for each in old["predictors"]],
        "fitted": {"type": "Pipeline", "terms": terms, "estimator": encode(estimator, arrays)},
    }
    return node, arrays.__getitem__
