"""What each output was last made from, so that a catalog can leave those that would not change."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reefgrid.io.cache import cache_folder, recall, remember
from reefgrid.io.publishing import published, version_of
from reefgrid.locations import Location


@dataclass(frozen=True)
class Written:
    """A finished file, its size in bytes, and a line about what it holds. It serves as a path.

    It is not `is_new` if a catalog found it up to date.
    """

    path: Location
    size: int
    summary: str
    is_new: bool = True

    def __fspath__(self) -> str:
        return str(self.path)


def _record(path: Location) -> Path:
    place = os.path.realpath(path) if isinstance(path, Path) else str(path)
    return cache_folder("outputs", os.path.dirname(place)) / cache_folder("outputs", place).name  # noqa: PTH120


def up_to_date(path: Location, made_from: str | None) -> Written | None:
    """The file, if it was made from exactly this and nobody has touched it since."""
    record = made_from and recall(_record(path), lambda file: json.loads(file.read_bytes()))
    if record and record["made_from"] == made_from and record["version"] == version_of(path):
        return Written(path, record["version"][0], record["summary"], is_new=False)
    return None


def note_written(path: Location, made_from: str | None, version: Any, summary: str) -> Written:
    def save(file: Path) -> None:
        with published(file) as draft:
            draft.write_text(
                json.dumps({"made_from": made_from, "version": version, "summary": summary})
            )

    if made_from and version:
        remember(_record(path), save)
    return Written(path, version[0] if version else 0, summary)
