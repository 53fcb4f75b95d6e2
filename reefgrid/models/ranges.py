"""The values of each predictor that a model finds suitable."""

from typing import Any

import numpy as np
import pandas as pd

from reefgrid.errors import InputError
from reefgrid.models import explaining
from reefgrid.models.model import Model, require_model
from reefgrid.models.predictors import Predictor
from reefgrid.tiling.operation import Table, operation


@operation
def suitable_ranges(model: Model, *, above: float | None = None) -> Table:
    """Where each predictor's response curve reaches a level: a row for each span or category.

    Parameters
    ----------
    model
        A model of a 0/1, presence-only or continuous response.
    above
        The level. By default, the model's threshold.
    """
    if "curves" not in require_model(model, "model").parts or model.outcome == "class":
        raise InputError("This needs a model that was fitted to one number a survey.", "model")
    if (level := model.results.get("threshold") if above is None else above) is None:
        raise InputError("The model has no threshold. Give `above`.", "above")
    rows = []
    if not model.is_stand_in:
        for predictor in model.predictors:
            found = _suitable(model, predictor, level) or [(np.nan, np.nan, None)]
            rows += [(predictor.name, level, *each, predictor.units) for each in found]
    result = pd.DataFrame(rows, columns=["predictor", "above", "from", "to", "level", "units"])
    result.attrs = {"files": list(model.files)}
    return result


def _suitable(model: Model, predictor: Predictor, level: float) -> list[tuple[float, float, Any]]:
    """The two ends of each span of a number, or the name of each category."""
    if not predictor.levels:
        return [(*span, None) for span in explaining.ranges_above(model, predictor, level)]
    positions = np.arange(len(predictor.levels), dtype=float)
    predicted = model.fitted.predict(explaining.along(model, predictor.name, positions))
    return [(np.nan, np.nan, name) for name in np.array(predictor.levels)[predicted >= level]]
