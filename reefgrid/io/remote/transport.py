"""One GET over HTTP or S3, tried again with back-off while the fault may pass."""

import contextlib
import functools
import logging
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import requests

from reefgrid.errors import InputError, needs_extra
from reefgrid.locations import Url

logger = logging.getLogger(__name__)

RETRY_SECONDS: tuple[float, ...] = (0.5, 1, 2, 4, 8)
_LONGEST_WAIT_SECONDS = 120
_TIMEOUT_SECONDS = (15, 300)
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_REMEDIES = {
    401: "Give a login in ~/.netrc, or in the address.",
    403: "Check the login in ~/.netrc, the address's token, or the AWS credentials.",
    404: "Check the address.",
}
_sessions = threading.local()


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: Iterable[bytes]

    @property
    def is_partial(self) -> bool:
        """A server may ignore a request for a range, and send the whole."""
        return self.status == 206

    @property
    def whole_size(self) -> int:
        return int(self.headers["content-range"].rpartition("/")[2])

    @property
    def version(self) -> str | None:
        return self.headers.get("etag") or self.headers.get("last-modified")


class Unavailable(InputError):
    def __init__(self, url: Url, status: int | None, reason: str) -> None:
        remedy = _REMEDIES.get(status or 0, "Check the address and the connection, and try again.")
        super().__init__(f"Cannot fetch {url}: {reason}. {remedy}", "path", about=str(url))
        self.status = status
        self._arguments = Url(str(url)), status, reason

    def __reduce__(self) -> tuple[Any, ...]:
        return Unavailable, self._arguments


def _hide_queries(record: logging.LogRecord) -> bool:
    record.msg, record.args = re.sub(r"\?\S+", "", record.getMessage()), ()
    return True


# At debug level it would log each request's query, which may be a token.
logging.getLogger("urllib3.connectionpool").addFilter(_hide_queries)


def get[Result](
    url: Url, span: tuple[int, int] | None, consume: Callable[[Reply], Result]
) -> Result:
    """Ask for the bytes `span`, or all. `consume` is called again if the body breaks off."""
    send = _send_s3 if url.parts.scheme == "s3" else _send_http

    def attempt() -> Result:
        with send(url, span and f"bytes={span[0]}-{span[1] - 1}") as reply:
            if reply.status not in (200, 206):
                raise _Refused(reply.status, reply.headers.get("retry-after", ""))
            return consume(reply)

    return _persist(url, attempt)


class _Refused(Exception):
    """Its arguments are the status, and the seconds that the server asks us to wait."""


def _persist[Result](url: Url, attempt: Callable[[], Result]) -> Result:
    for pause in (*RETRY_SECONDS, None):
        try:
            return attempt()
        except _Refused as refusal:
            status, asked = refusal.args
            reason = f"the server answered {status}"
        except Exception as error:
            # The libraries' own messages quote the whole address, so only the kind is kept.
            if type(error).__module__.partition(".")[0] not in ("requests", "urllib3", "botocore"):
                raise
            status, asked, reason = None, "", f"the connection failed ({type(error).__name__})"
        if pause is None or status not in (None, *_PASSING_STATUSES):
            break
        pause = min(max(pause, int(asked)), _LONGEST_WAIT_SECONDS) if asked.isdigit() else pause
        logger.warning("%s: %s. Trying again in %g s.", url, reason, pause)
        time.sleep(pause)
    raise Unavailable(url, status, reason)


@contextlib.contextmanager
def _send_http(url: Url, byte_range: str | None) -> Iterator[Reply]:
    if not hasattr(_sessions, "current"):
        _sessions.current = requests.Session()
    headers = {"Range": byte_range, "Accept-Encoding": "identity"} if byte_range else {}
    with _sessions.current.get(
        url.secret, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS
    ) as x:
        yield Reply(x.status_code, x.headers, x.iter_content(2**18))


@functools.cache
def _s3() -> Any:
    """Credentials come from AWS's usual places. Without any, requests are anonymous."""
    with needs_extra("s3", "Reading s3:// addresses"):
        import botocore.config
        import botocore.session

    session = botocore.session.get_session()
    signing = {} if session.get_credentials() else {"signature_version": botocore.UNSIGNED}
    settings = botocore.config.Config(retries={"max_attempts": 0}, **signing)
    return session.create_client("s3", config=settings)


@contextlib.contextmanager
def _refusals_of_s3() -> Iterator[Any]:
    client = _s3()
    try:
        yield client
    except client.exceptions.ClientError as error:
        raise _Refused(error.response["ResponseMetadata"]["HTTPStatusCode"], "") from None


@contextlib.contextmanager
def _send_s3(url: Url, byte_range: str | None) -> Iterator[Reply]:
    bucket, key = url.bucket_and_key
    with _refusals_of_s3() as client:
        answer = client.get_object(
            Bucket=bucket, Key=key, **{"Range": byte_range} if byte_range else {}
        )
    about = answer["ResponseMetadata"]
    with contextlib.closing(answer["Body"]) as body:
        yield Reply(about["HTTPStatusCode"], about["HTTPHeaders"], body.iter_chunks(2**18))


def s3_keys(url: Url, prefix: str) -> list[str]:
    def attempt() -> list[str]:
        with _refusals_of_s3() as client:
            listing = client.get_paginator("list_objects_v2")
            pages = listing.paginate(Bucket=url.bucket_and_key[0], Prefix=prefix)
            return [each["Key"] for page in pages for each in page.get("Contents", ())]

    return _persist(url, attempt)
