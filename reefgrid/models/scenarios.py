"""What a model would give if its predictors were scaled or shifted."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace

from reefgrid.errors import InputError, suggest
from reefgrid.models.model import Model
from reefgrid.models.outputs import Quantity
from reefgrid.models.terms import Values
from reefgrid_kernels.jit import Array


def in_scenario(
    plain: Quantity,
    model: Model,
    factors: Mapping[str, float],
    amounts: Mapping[str, float],
    is_change: bool,
) -> Quantity:
    numeric = [each.name for each in model.predictors if not each.levels]
    # One that selection dropped changes nothing.
    known = [*numeric, *model.settings.get("dropped", ())]
    for argument, changes in (("multiply", factors), ("add", amounts)):
        if unknown := [name for name in changes if name not in known]:
            message = f"The model has no numeric predictor '{unknown[0]}'."
            raise InputError(f"{message} {suggest(unknown[0], numeric)}", argument)
    if not (factors or amounts):
        if is_change:
            raise InputError("`change` needs a scenario. Give `multiply` or `add`.", "change")
        return plain
    if is_change and plain.meaning.kind == "classes":
        raise InputError("Classes cannot be subtracted. Map the `probability` of one.", "change")
    edits = [f"{name} \N{MULTIPLICATION SIGN} {factor:g}" for name, factor in factors.items()]
    edits += [f"{name} {amount:+g}" for name, amount in amounts.items()]
    named = f"{plain.meaning.long_name} with {', '.join(edits)}"
    meaning = replace(plain.meaning, long_name=named)
    if is_change:
        meaning = replace(
            meaning, long_name=f"Change in {named[0].lower()}{named[1:]}", kind="continuous"
        )
    function = functools.partial(_altered, plain.function, dict(factors), dict(amounts), is_change)
    return Quantity(function, meaning, plain.names)


def _altered(
    function: Callable[[Values], Array],
    factors: dict[str, float],
    amounts: dict[str, float],
    is_change: bool,
    values: Values,
) -> Array:
    altered = function(
        {name: x * factors.get(name, 1) + amounts.get(name, 0) for name, x in values.items()}
    )
    return altered - function(values) if is_change else altered
