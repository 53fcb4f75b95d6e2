"""The errors that blame the input rather than the program."""

import contextlib
import difflib
import re
from collections.abc import Iterable, Iterator


def without_credentials(text: str) -> str:
    without_logins = re.sub(r"(?<=://)[^\s'\"]*@", "", text)
    return re.sub(r"(https?://[^\s?]*)\?[^\s'\"]+", r"\1", without_logins)


class ReefgridError(Exception):
    """Base class. The message names the cause and the remedy, and never a credential."""

    def __str__(self) -> str:
        return without_credentials(super().__str__())


class InputError(ReefgridError, ValueError):
    """A file, value or argument cannot be used.

    Where known, `argument` names the argument, and `about` the raster or the file.
    """

    def __init__(self, message: str, argument: str | None = None, about: str | None = None) -> None:
        super().__init__(message)
        self.argument, self.about = argument, about


class TooFewError(InputError):
    """The surveys hold too few of some outcome for what was asked."""


class CatalogError(InputError):
    """A fault in a catalog. Each line of the message starts with the file and line."""


class OutputError(ReefgridError, OSError):
    """A result could not be written."""


@contextlib.contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Around the import of a package that only an extra installs."""
    try:
        yield
    except ImportError as error:
        message = (
            f"{purpose} needs {error.name}. Install reefgrid with its [{extra}] or [all] extra."
        )
        raise InputError(message) from None


def suggest(name: object, choices: Iterable[object]) -> str:
    """A sentence offering the choice closest to a mistyped name, or else listing them."""
    by_folded = {str(choice).casefold(): str(choice) for choice in choices}
    for close in difflib.get_close_matches(str(name).casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[close]}'?"
    if not by_folded:
        return "There are none to choose from."
    return f"Choose from: {abridge(list(by_folded.values()), most=30)}."


def abridge(items: Iterable[object], most: int = 8) -> str:
    """The first few items, and how many more there are."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
