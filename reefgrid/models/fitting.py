"""Fitting a model to a table of surveys."""

import functools
import importlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import geopandas as gpd
import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.grid import LONGITUDE_LATITUDE
from reefgrid.grid.units import parse_length
from reefgrid.io.cache import cache_folder, recall, remember
from reefgrid.io.publishing import published
from reefgrid.io.tables.columns import as_table, evaluate, numeric_column, usual_column
from reefgrid.io.tables.places import with_points
from reefgrid.models import validation as scoring
from reefgrid.models.forest import fit_forest
from reefgrid.models.linear import Linear, fit_linear
from reefgrid.models.model import Estimator, Model, Predictor
from reefgrid.models.storage import load_model, save_model
from reefgrid.tiling.budget import require_memory
from reefgrid.tiling.fingerprints import digest
from reefgrid.tiling.operation import Table, operation, rehearsed_by
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

# As scikit-learn grows it, as it is converted and packed, and again in the model being validated.
_BYTES_PER_NODE = 260


def _rehearse(data: Table, method: str, response: str, predictors: Any, **options: Any) -> Model:
    names, values, observed = _columns(data, response, predictors)
    _check_options(*(options[key] for key in ("trees", "min_leaf", "folds", "block_size", "seed")))
    tables: dict[str, Any] = {"metrics": {"threshold": [0.5]}, "importance": {}}
    tables |= {"coefficients": {}} if method == "glm" else {}
    nothing = Linear(np.zeros(len(values) + 1), np.zeros(0), np.array(True))
    described = _describe(data, names, values[:, :0])
    outcome = "probability" if np.isin(observed[~np.isnan(observed)], (0, 1)).all() else "value"
    return Model(method, response, outcome, described, nothing, {}, tables, _files(data))


@operation
@rehearsed_by(_rehearse)
def fit(
    data: Table,
    *,
    method: Literal["glm", "random_forest"],
    response: str,
    predictors: Sequence[str],
    validation: Literal["spatial", "random", "none"] | None = None,
    folds: int = 5,
    block_size: float | str | None = None,
    trees: int = 500,
    min_leaf: int | None = None,
    seed: int = 0,
) -> Model:
    """Fit a model to the complete rows of a table, and validate it. Computes at once.

    A response of only 0 and 1 gives a probability: a logit, or a classifying forest. Any other
    gives a value: least squares, or a regression forest. The model's parts are `metrics`,
    `importance`, `threshold` and, for a glm, `coefficients`.

    Parameters
    ----------
    data
        A table, such as one from `sample`.
    method
        The kind of model.
    response
        A column, or an expression such as `Percent_Bleaching > 0.1`.
    predictors
        Numeric columns.
    validation
        `spatial` holds out square blocks of sites, since neighbours flatter a model. It is the
        default, giving way with a warning to `random` for a table without coordinates, and to
        `none` for one too small to divide.
    folds
        How many parts are held out in turn.
    block_size
        The blocks' side, in metres or as a length such as "10 km". By default the largest that
        gives four occupied blocks a fold.
    trees
        The size of a forest.
    min_leaf
        The fewest rows in a forest's leaf: by default 1 for a probability and 5 for a value.
    seed
        Decides the forest and the folds.
    """
    names, values, observed = _columns(data, response, predictors)
    _check_options(trees, min_leaf, folds, block_size, seed)
    complete = _complete_rows([response, *names], np.vstack([observed, values]))
    values, observed = values[:, complete], observed[complete]
    if np.ptp(observed) == 0:
        message = f"'{response}' is {observed[0]:g} in all {observed.size} complete rows."
        raise InputError(f"{message} A model needs a response that varies.", "response")
    data = data[complete]
    options = method, response, validation, folds, block_size, trees, min_leaf, seed
    places = data.geometry.to_wkb().tolist() if hasattr(data, "crs") else _plain_places(data)
    made_from = options, _describe(data, names, values), str(getattr(data, "crs", "")), places
    path = cache_folder("stages", digest(*made_from, values, observed)) / "model.rgm"
    if (model := recall(path, load_model)) is None:
        model = _fit(data, names, values, observed, *options)
        remember(path, functools.partial(_save, model))
    metrics, headline = model.tables["metrics"], "auc" if model.outcome == "probability" else "r2"
    logger.info(
        "A %s of '%s' on %d rows: %s %.2f (%s).",
        method, response, observed.size,
        headline.upper(), metrics[headline][0], metrics["scored_on"][0],
    )  # fmt: skip
    return replace(model, files=_files(data))


def _plain_places(data: Table) -> list[Any]:
    names = (usual_column(data, role, "data", "The table") for role in ("longitude", "latitude"))
    return [data[name].tolist() for name in names if name]


def _save(model: Model, path: Path) -> None:
    with published(path) as draft:
        save_model(model, draft)


def _fit(
    data: Table,
    names: list[str],
    values: Array,
    observed: Array,
    method: str,
    response: str,
    validation: str | None,
    folds: int,
    block_size: Any,
    trees: int,
    min_leaf: int | None,
    seed: int,
) -> Model:
    binary = bool(np.isin(observed, (0, 1)).all())
    settings: dict[str, Any] = {"rows": observed.size}
    train: Callable[[Array, Array], Estimator] = functools.partial(
        fit_linear, logit=binary, names=names
    )
    if method == "random_forest":
        _require_memory_for(trees, observed.size, min_leaf or (3 if binary else 5))
        growth = {"trees": int(trees), "min_leaf": min_leaf and int(min_leaf), "seed": int(seed)}
        train = functools.partial(fit_forest, binary=binary, **growth)  # type: ignore[arg-type]
        settings |= {key: value for key, value in growth.items() if value is not None}
    estimator = train(values, observed)

    rows = [("training", scoring.scores(observed, estimator.predict(values), binary, None))]
    rises = None
    try:
        if validation != "none":
            parts = _folds(data, observed, binary, validation, folds, block_size, seed)
            predicted, rises = scoring.cross_validate(train, values, observed, parts.of_row, seed)
            rows.insert(0, (parts.name, scoring.scores(observed, predicted, binary, parts.of_row)))
    except InputError as error:
        if validation is not None or block_size is not None:
            raise InputError(f"Cannot validate '{response}'. {error}", "validation") from None
        logger.warning("'%s' is not validated, so its scores flatter it. %s", response, error)
    if rises is None:
        rises = scoring.shuffled_errors(estimator, values, observed, values, seed)

    metrics = {"scored_on": [name for name, _ in rows], "rows": [observed.size] * len(rows)}
    tables: dict[str, Any] = {
        "metrics": metrics | {key: [scores[key] for _, scores in rows] for key in rows[0][1]},
        "importance": {"predictor": names, "importance": (rises / observed.size).tolist()},
    }
    if isinstance(estimator, Linear):
        tables["coefficients"] = estimator.table(names, observed.size)
    outcome, described = "probability" if binary else "value", _describe(data, names, values)
    return Model(method, response, outcome, described, estimator, settings, tables)


def _require_memory_for(trees: int, rows: int, min_leaf: int) -> None:
    importlib.import_module("sklearn.ensemble")  # So that its own memory is counted.
    # Each distinct row of a tree's sample may get a leaf, and so a split.
    needed = int(trees * 1.3 * rows / min_leaf * _BYTES_PER_NODE)
    require_memory("The forest", needed, "or lower `trees` or raise `min_leaf`")


def _check_options(
    trees: int, min_leaf: int | None, folds: int, block_size: Any, seed: int
) -> None:
    if not 0 <= seed < 2**32:
        raise InputError(f"`seed` must be from 0 to {2**32 - 1}, not {seed}.", "seed")
    counts = {
        "trees": (trees, 1),
        "min_leaf": (1 if min_leaf is None else min_leaf, 1),
        "folds": (folds, 2),
    }
    for argument, (count, least) in counts.items():
        if count < least:
            raise InputError(f"`{argument}` must be at least {least}, not {count}.", argument)
    if block_size is not None and parse_length(block_size, "block_size") < 1:
        raise InputError("`block_size` must be at least 1 m.", "block_size")


def _columns(data: Any, response: str, predictors: Any) -> tuple[list[str], Array, Array]:
    """The predictors' names and (predictor, row) values, and the response."""
    data = as_table(data, "data")
    names = [predictors] if isinstance(predictors, str) else list(predictors)
    if not names or len(set(names)) < len(names) or response in names:
        raise InputError(
            "`predictors` must name columns, once each, besides the response.", "predictors"
        )
    values = np.array([numeric_column(data, name, "predictors") for name in names])
    if response in data.columns:
        return names, values, numeric_column(data, response, "response")
    return (
        names,
        values,
        numeric_column(
            data.assign(response=evaluate(data, response, "response")), "response", "response"
        ),
    )


def _complete_rows(names: list[str], columns: Array) -> Array:
    missing = ~np.isfinite(columns)
    complete: Any = ~missing.any(axis=0)
    gaps = ", ".join(
        f"{n} lack '{x}'" for x, n in zip(names, missing.sum(axis=1), strict=True) if n
    )
    if not complete.any():
        raise InputError(f"None of the {complete.size} rows is complete. {gaps}".strip(), "data")
    if not complete.all():
        logger.warning("Fitting to %d of %d rows: %s.", complete.sum(), complete.size, gaps)
    return complete


def _files(data: Table) -> tuple[str, ...]:
    return tuple(data.attrs.get("files", ()))


def _describe(data: Table, names: list[str], values: Array) -> tuple[Predictor, ...]:
    described = []
    for name, column in zip(names, values, strict=True):
        sampled = data.attrs.get("sampled", {}).get(name, {})
        how = {key: sampled.get(key) for key in ("units", "positive", "method", "max_distance")}
        predictor = Predictor(name, **how)
        if column.size:
            predictor = replace(predictor, low=float(column.min()), high=float(column.max()))
        described.append(predictor)
    return tuple(described)


def _folds(
    data: Table,
    observed: Array,
    binary: bool,
    validation: str | None,
    folds: int,
    block_size: Any,
    seed: int,
) -> scoring.Folds:
    groups, name = np.arange(observed.size), f"{folds} random folds"
    if validation != "random":
        # Columns called x and y may be anything, the response included.
        if not isinstance(data, gpd.GeoDataFrame) and usual_column(
            data, "longitude", "data", "The table"
        ):
            data = with_points(data, None, None, None, "the table")
        if getattr(data, "crs", None) is not None and (data.geometry.notna()).any():
            sites = data.geometry.to_crs(LONGITUDE_LATITUDE).representative_point()
            # Rows without a place might be anywhere, so they stay together in a block of their own.
            placed = np.isfinite(sites.x.to_numpy() + sites.y.to_numpy())
            size = None if block_size is None else parse_length(block_size, "block_size")
            blocks, size = scoring.spatial_blocks(
                sites.x.to_numpy()[placed], sites.y.to_numpy()[placed], folds, size
            )
            groups = np.full(observed.size, blocks.max() + 1)
            groups[placed] = blocks
            name = f"{folds} folds of {size / 1000:.3g} km blocks"
        elif validation == "spatial" or block_size is not None:
            raise InputError("The table has no coordinates. Use `validation: random`.")
        else:
            logger.warning("The table has no coordinates, so validation uses random folds.")
    return scoring.Folds(name, scoring.assign_folds(groups, observed, binary, folds, seed))
