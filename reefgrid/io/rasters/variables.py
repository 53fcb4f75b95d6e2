"""Which of a file's variables is meant."""

import re

from reefgrid.errors import InputError, suggest
from reefgrid.locations import Location

# What MUR, OISST, CoralTemp and GEBCO keep beside the variable that they are fetched for.
_ANCILLARY = re.compile(
    r"(^|_)(err|error|uncertainty|mask|flags?|quality|ice|anom|anomaly|tid|bnds|bounds)($|_)|^dt_1km",
    re.IGNORECASE,
)


def choose_variable(names: list[str], wanted: str | None, path: Location) -> str:
    if wanted is not None and wanted not in names:
        raise InputError(f"{path} has no variable '{wanted}'. {suggest(wanted, names)}", "variable")
    evident = [wanted] if wanted else [x for x in names if not _ANCILLARY.search(x)] or names
    if len(evident) != 1:
        message = f"{path} holds {len(names)} variables. Give `variable`."
        raise InputError(f"{message} {suggest('', names)}", "variable")
    return evident[0]
