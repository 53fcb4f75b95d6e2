"""Empty models, which let a catalog be checked without fitting anything."""

from collections.abc import Sequence

import numpy as np

from reefgrid.models.design import Pipeline
from reefgrid.models.model import BINARY, Model, Records
from reefgrid.models.sources import with_sources
from reefgrid.models.terms import Term
from reefgrid.models.training import Response, Training

# The parts that are not tables.
_PLAIN_PARTS = {"threshold": 0.5, "alert_level": 0.5, "alpha": 0.5, "beta": 0.5, "equation": ""}


def stand_in(
    training: Training,
    method: str,
    parts: Sequence[str],
    is_validated: bool,
    terms: tuple[Term, ...] = (),
) -> Model:
    """With the parts that the real model will have: these `parts`, and those of its response."""
    response = training.response
    is_cluster = response.outcome == "cluster"
    if not is_cluster:
        parts = [*parts, *_assessed_parts(training, is_validated)]
    fitted = Pipeline(terms, None)  # type: ignore[arg-type]
    model = Model(
        method=method,
        response=response.name,
        outcome=response.outcome,
        predictors=training.predictors,
        fitted=fitted,
        results={name: _PLAIN_PARTS.get(name, {}) for name in parts},
        classes=("1", "2") if is_cluster else response.classes,
        fold_fits=(fitted, fitted) if is_validated else (),
        records=None if is_cluster else _no_records(response),
        reference=np.zeros((len(training.predictors), 1)),
        is_stand_in=True,
    )
    return with_sources(model, training.table)


def _assessed_parts(training: Training, is_validated: bool) -> list[str]:
    outcome = training.response.outcome
    parts = ["metrics", "importance", "curves"]
    if is_validated:
        parts.append("fold_metrics")
    if outcome != "value":
        parts.append("confusion")
    if outcome in BINARY:
        parts += ["roc", "threshold"]
    if training.has_alert_level:
        parts.append("alert_level")
    return parts


def _no_records(response: Response) -> Records:
    predictions = np.zeros((len(response.classes), 0) if response.outcome == "class" else 0)
    return Records(np.arange(0), np.zeros(0), predictions, np.zeros((0, 0), bool), predictions)
