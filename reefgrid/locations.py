"""Where an input is: a path, or an address whose credentials never show."""

import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import SplitResult, quote, unquote, urlsplit

from reefgrid.errors import InputError


@dataclass(frozen=True, repr=False)
class Url:
    """`secret` is the whole address. As text, a Url lacks its password and its query."""

    secret: str

    def __repr__(self) -> str:
        parts = self.parts
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    @property
    def parts(self) -> SplitResult:
        if self.secret.lower().startswith("s3:"):  # A key has no query, and ? is a wildcard.
            bucket, slash, key = self.secret[5:].partition("/")
            return SplitResult("s3", bucket, slash + key, "", "")
        return urlsplit(self.secret)

    @property
    def _path(self) -> PurePosixPath:
        return PurePosixPath(unquote(self.parts.path))

    @property
    def name(self) -> str:
        return self._path.name

    @property
    def stem(self) -> str:
        return self._path.stem

    @property
    def suffix(self) -> str:
        return self._path.suffix

    @property
    def bucket_and_key(self) -> tuple[str, str]:
        return self.parts.hostname or "", self.parts.path.lstrip("/")

    def beside(self, name: str) -> Url:
        folder = self.parts.path.rpartition("/")[0]
        is_s3 = self.parts.scheme == "s3"
        return Url(self.parts._replace(path=f"{folder}/{name if is_s3 else quote(name)}").geturl())

    def __truediv__(self, name: str) -> Url:
        return Url(self.parts._replace(path=f"{self.parts.path.rstrip('/')}/{name}").geturl())


type Location = Path | Url


def sibling(path: Location, name: str) -> Location:
    return path.parent / name if isinstance(path, Path) else path.beside(name)


def _has_host(url: Url) -> bool:
    try:
        return bool(url.parts.hostname) and url.parts.port != 0
    except ValueError:
        return False


def as_location(
    path: str | os.PathLike[str] | Url, folder: Path | None = None, is_output: bool = False
) -> Location:
    """A relative path is taken from `folder`, or else from the working folder."""
    if isinstance(path, Url):
        return path
    # GDAL's users write addresses with its prefixes.
    text = re.sub("^/vsis3/", "s3://", os.fspath(path).strip().removeprefix("/vsicurl/"))
    if is_output and (local := re.match("(?:file|local)://(.*)", text)):
        # As a path, it is known for the same file as any source that it would overwrite.
        return as_location(local[1], folder)
    if is_output and re.match(r"(?!http)[a-z]\w+://", text):  # fsspec knows many schemes.
        return Url(text)
    if scheme := re.match(r"([A-Za-z]\w+):(//|(?<=http:)|(?<=https:))", text):
        if scheme[1].lower() in ("http", "https", "s3") and _has_host(url := Url(text)):
            return url
        raise InputError(
            f"This {scheme[1]} address cannot be read as given. Use https:// or s3:// and a host, "
            "and percent-encode any / ? # in a password.",
            "path",
        )
    # Unlike Path's, this leaves a ~ that is just part of a name.
    expanded = Path(os.path.expanduser(path))  # noqa: PTH111
    return expanded if folder is None else folder / expanded
