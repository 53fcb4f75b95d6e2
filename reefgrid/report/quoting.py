"""What a report quotes of its catalog. It gets passed around, so it holds no secrets."""

import itertools
import re
from pathlib import Path

import yaml

from reefgrid.errors import without_credentials
from reefgrid.report.record import Record

_WITHHELD = "WITHHELD"


def heading(catalog: Path) -> tuple[str, list[str]]:
    """The title and the paragraphs of the comment that opens a catalog."""
    lines = itertools.takewhile(
        lambda x: x.startswith("#"), catalog.read_text(encoding="utf-8-sig").splitlines()
    )
    text = "\n".join(line[1:].strip() for line in lines if "yaml-language-server" not in line)
    first, *others = [" ".join(each.split()) for each in private(text).strip().split("\n\n")]
    return first.removesuffix(".") or catalog.stem, others


def private(text: str) -> str:
    """Without logins, or the name of the user's home folder."""
    return re.sub(rf"{re.escape(str(Path.home()))}(?=[/\\])", "~", without_credentials(text))


def catalog_text(record: Record) -> tuple[str, list[str]]:
    """The catalog and its overrides, less any var that ends up in an address's login or query."""
    text = record.catalog.read_text(encoding="utf-8-sig")
    declared = yaml.load(text, yaml.BaseLoader).get("vars") or {}
    values = [(name, str(x)) for each in (declared, record.overrides) for name, x in each.items()]
    # An address may itself be in a var, so all that follows a ? or precedes an @ is suspect.
    everything = "\n".join([text, *(value for _, value in values)])
    suspect, secret = " ".join(re.findall(r"[^\s\"']*@|\?[^\s\"']+", everything)), set[str]()
    while found := {name for name, _ in values if f"${{{name}}}" in suspect} - secret:
        secret |= found
        suspect = " ".join(value for name, value in values if name in found)
    for value in sorted((x for name, x in values if name in secret and x), key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", _WITHHELD, text)
    overrides = [
        f"{key}={_WITHHELD if key in secret else x}" for key, x in record.overrides.items()
    ]
    return private(text), list(map(private, overrides))
