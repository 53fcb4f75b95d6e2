"""Which of a file's variables is meant."""

import re

from reefgrid.errors import InputError, suggest
from reefgrid.locations import Location

_ANCILLARY = re.compile(
    r"(^|_)(err|error|uncertainty|mask|flags?|quality|tid|bnds|bounds)($|_)", re.I
)
# What MUR, OISST and CoralTemp also keep beside the SST that they are fetched for.
_BESIDE_SST = re.compile(r"(^|_)(ice|anom|anomaly)($|_)|^dt_1km", re.I)


def choose_variable(names: list[str], wanted: str | None, path: Location) -> str:
    if wanted is not None and wanted not in names:
        raise InputError(f"{path} has no variable '{wanted}'. {suggest(wanted, names)}", "variable")
    evident = [wanted] if wanted else [x for x in names if not _ANCILLARY.search(x)] or names
    if (main := [x for x in evident if not _BESIDE_SST.search(x)]) in (["sst"], ["analysed_sst"]):
        evident = main
    if len(evident) != 1:
        message = f"{path} holds {len(names)} variables. Give `variable`."
        raise InputError(f"{message} {suggest('', names)}", "variable")
    return evident[0]
