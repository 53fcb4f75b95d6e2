"""Model files: a zip of JSON and numpy arrays. Loading one runs no code from it."""

import dataclasses
import importlib.metadata
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.units import format_bytes
from reefgrid.io.files import local_copy
from reefgrid.locations import as_location
from reefgrid.models.forest import Forest
from reefgrid.models.linear import Linear
from reefgrid.models.model import Model, Predictor
from reefgrid.tiling.operation import operation

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 4 * 10**9

_ESTIMATORS: dict[str, Any] = {"glm": Linear, "random_forest": Forest}
_DESCRIPTION = "model.json"


def save_model(model: Model, path: Path) -> None:
    """Write straight to `path`, which the caller publishes."""
    description = {
        "format_version": FORMAT_VERSION,
        "written_by": {x: importlib.metadata.version(x) for x in ("reefgrid", "scikit-learn")},
        **{
            key: getattr(model, key)
            for key in ("method", "response", "outcome", "settings", "tables")
        },
        "predictors": [dataclasses.asdict(predictor) for predictor in model.predictors],
    }
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open(_DESCRIPTION, "w") as file:
            file.write(json.dumps(description, indent=1).encode())
        for array in dataclasses.fields(_ESTIMATORS[model.method]):
            with archive.open(f"{array.name}.npy", "w", force_zip64=True) as file:
                np.save(file, getattr(model.estimator, array.name), allow_pickle=False)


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
            return _read(archive, path)
    except InputError:
        raise
    except Exception as error:
        message = f"{path} is not a whole reefgrid model ({error})."
        raise InputError(f"{message} Copy it again, or fit it again.", "path") from error


def _read(archive: zipfile.ZipFile, path: Path) -> Model:
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        limit = format_bytes(MAX_UNPACKED_BYTES)
        raise InputError(f"{path} unpacks to more than {limit}. Fit a smaller model.", "path")
    description = json.loads(archive.read(_DESCRIPTION))
    if (version := description["format_version"]) > FORMAT_VERSION:
        raise InputError(f"{path} is in model format {version}. Upgrade reefgrid.", "path")
    kind, arrays = _ESTIMATORS[description["method"]], {}
    for array in dataclasses.fields(kind):
        with archive.open(f"{array.name}.npy") as file:
            arrays[array.name] = np.lib.format.read_array(file, allow_pickle=False)
    predictors = tuple(Predictor(**each) for each in description["predictors"])
    _check_description(description)
    estimator = kind(**arrays)
    estimator.check(len(predictors))
    plain = {
        key: description[key] for key in ("method", "response", "outcome", "settings", "tables")
    }
    return Model(**plain, predictors=predictors, estimator=estimator, files=(str(path.absolute()),))


def _check_description(description: dict[str, Any]) -> None:
    """Its values reach file metadata and the interpolator, so they must be what they claim."""
    texts = [description["response"], *(each["name"] for each in description["predictors"])]
    labels = [
        x.get(key) for x in description["predictors"] for key in ("units", "positive", "method")
    ]
    reaches = [each.get("max_distance") for each in description["predictors"]]
    if not (
        description["predictors"]
        and description["outcome"] in ("probability", "value")
        and all(isinstance(text, str) for text in texts)
        and all(isinstance(label, str | None) for label in labels)
        and all(isinstance(reach, str | int | float | None) for reach in reaches)
        and all(isinstance(description[key], dict) for key in ("settings", "tables"))
    ):
        raise ValueError("its description is not a model's")
