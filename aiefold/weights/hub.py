"""A repository on the Hugging Face Hub as a folder, read by byte range at one commit."""

import re
import time
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import responses
from typing import Any
from urllib.parse import unquote

import huggingface_hub
import numpy as np
from huggingface_hub import constants, errors, hf_hub_url, utils

from aiefold.errors import Position, UsageError
from aiefold.weights.elements import Bytes
from aiefold.weights.storage import File, Folder, refusal, stays_inside

#: The Hub's errors derive from those of its HTTP library: requests in 0.x, httpx in 1.x and httpx2 in 2.x.
NETWORK_ERRORS: tuple[type[Exception], ...] = (OSError, *errors.HfHubHTTPError.__bases__)

# As in the client's own downloads. Its releases differ in which statuses they retry unasked.
_RETRIED_STATUSES = (408, 429, 500, 502, 503, 504)
_RESUMES = 5
_ADDRESS = re.compile(
    r"hf://(?P<repo>[^/@]+/[^/@]+)(?:@(?P<revision>refs/(?:pr|convert)/[^/]+|[^/]+))?(?:/(?P<path>.*))?"
)


def parse_address(address: str) -> tuple[str, str, str]:
    """The repository, revision and path of hf://owner/repo[@revision][/path]."""
    match = _ADDRESS.fullmatch(address)
    path = (match["path"] or "").strip("/") if match else ""
    if match is None or (path and not stays_inside(path)):
        raise UsageError("expected hf://owner/repo[@revision][/path]", Position(address))
    return match["repo"], unquote(match["revision"] or constants.DEFAULT_REVISION), path


class HubFolder:
    """The first file that is found fixes the commit, so a push cannot mix two versions of a model."""

    def __init__(self, address: str, repo: str, revision: str, path: str) -> None:
        self.name = address
        self._repo = repo
        self._revision = revision
        self._prefix = f"{path}/" if path else ""
        self._commit: str | None = None

    def find(self, relative: str) -> File | None:
        path = self._prefix + relative
        with _reporting(self):
            reply = utils.http_backoff("HEAD", self._url(path), **_options(constants.HF_HUB_ETAG_TIMEOUT))
            # The Hub describes a large file in its redirect to a CDN, which need not answer a HEAD.
            stated = ChainMap(*(each.headers for each in (*reply.history, reply)))
            try:
                if "X-Linked-Size" not in stated:
                    utils.hf_raise_for_status(reply)
            except errors.HfHubHTTPError as error:
                # Mirrors answer a bare 404, where the Hub says which of the three is missing.
                if reply.status_code != 404 or isinstance(
                    error, errors.RepositoryNotFoundError | errors.RevisionNotFoundError
                ):
                    raise
                return None
        commit = stated.get("X-Repo-Commit", "")
        size = stated.get("X-Linked-Size") or reply.headers.get("Content-Length", "")
        if not (re.fullmatch(r"[0-9a-f]{40,64}", commit) and re.fullmatch(r"[0-9]{1,18}", size)):
            raise refusal(self, f"the server does not give the commit and size of {path!r}")
        if self._commit not in (None, commit):
            raise refusal(self, f"asked for {path!r} at commit {self._commit}, got {commit}")
        self._commit = commit
        return _HubFile(f"hf://{self._repo}@{self._commit}/{path}", self._url(path), int(size))

    def _url(self, path: str) -> str:
        return hf_hub_url(self._repo, path, revision=self._commit or self._revision)


class _HubFile:
    def __init__(self, name: str, url: str, size: int) -> None:
        self.name = name
        self.size = size
        self._url = url

    def read(self, start: int, length: int) -> Bytes:
        if start + length > self.size:
            raise refusal(self, f"truncated: {start + length:,} bytes are needed and it has {self.size:,}")
        data, filled, stalls = np.empty(length, np.uint8), 0, 0
        while filled < length:
            received = self._download(start + filled, data[filled:])
            filled, stalls = filled + received, 0 if received else stalls + 1
            if stalls > _RESUMES:
                raise refusal(self, f"cannot read from the Hub: replies break off at {filled:,} of {length:,} bytes")
            if filled < length:
                time.sleep(1)
        data.flags.writeable = False
        return data

    def _download(self, start: int, data: Bytes) -> int:
        """How many bytes came before the connection broke, if it did."""
        wanted, filled = f"{start}-{start + data.size - 1}", 0
        with _reporting(self), _streaming(self._url, f"bytes={wanted}") as (reply, chunks):
            if reply.status_code >= 400:
                raise refusal(self, _status_of(reply))
            sent = reply.headers.get("Content-Range")
            is_range = reply.status_code == 206 and sent == f"bytes {wanted}/{self.size}"
            is_whole_file = reply.status_code == 200 and data.size == self.size
            if not (is_range or is_whole_file):
                raise refusal(
                    self,
                    f"asked for bytes {wanted}/{self.size}, but the server answered with status "
                    f"{reply.status_code} and Content-Range {sent!r}; download the file and read that",
                )
            with suppress(*NETWORK_ERRORS):
                for chunk in chunks:
                    if filled + len(chunk) > data.size:
                        raise refusal(self, f"asked for {data.size:,} bytes, but the server sent more")
                    data[filled : filled + len(chunk)] = np.frombuffer(chunk, np.uint8)
                    filled += len(chunk)
        # A body that was to have another length is not the start of this range.
        if filled < data.size and reply.headers.get("Content-Length") not in (None, str(data.size)):
            fault = f"asked for {data.size:,} bytes, but the server sent {filled:,}"
            raise refusal(self, f"cannot read from the Hub: {fault}")
        return filled


def _options(timeout: float, **headers: str) -> dict[str, Any]:
    headers = {**utils.build_hf_headers(), "Accept-Encoding": "identity", **headers}
    return {"headers": headers, "timeout": timeout, "retry_on_status_codes": _RETRIED_STATUSES}


@contextmanager
def _streaming(url: str, byte_range: str) -> Iterator[tuple[Any, Iterator[bytes]]]:
    """A reply and its unread body, since a server that ignores the range would send gigabytes."""
    options = _options(constants.HF_HUB_DOWNLOAD_TIMEOUT, Range=byte_range)
    reply: Any
    if huggingface_hub.__version__.startswith("0."):
        reply = utils.http_backoff("GET", url, stream=True, **options)
        with reply:
            yield reply, reply.iter_content(2**16)
    else:
        with utils.http_stream_backoff("GET", url, **options) as reply:
            yield reply, reply.iter_bytes()


@contextmanager
def _reporting(place: File | Folder) -> Iterator[None]:
    try:
        yield
    except errors.HFValidationError as error:
        raise UsageError(str(error), Position(place.name)) from None
    except errors.GatedRepoError:
        raise refusal(place, "the repository is gated; accept its terms, then run `hf auth login`") from None
    except errors.RepositoryNotFoundError:
        raise refusal(place, "no such repository; if it is private, run `hf auth login`") from None
    except errors.RevisionNotFoundError:
        raise refusal(place, "the repository has no such revision") from None
    except UnicodeDecodeError:
        # The library decodes the body of a server's error.
        raise refusal(place, "cannot read from the Hub: the server answered with an error that is not text") from None
    except NETWORK_ERRORS as error:
        reply = getattr(error, "response", None)
        raise refusal(place, f"cannot read from the Hub: {error if reply is None else _status_of(reply)}") from None


def _status_of(reply: Any) -> str:
    return f"the server answered {reply.status_code} {responses.get(reply.status_code, '')}"
