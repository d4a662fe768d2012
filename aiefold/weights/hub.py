"""A repository on the Hugging Face Hub as a folder, read by byte range at one commit."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

import numpy as np
from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_url
from huggingface_hub.utils import build_hf_headers, http_stream_backoff, httpx

from aiefold.errors import Position, UsageError
from aiefold.weights.elements import Bytes
from aiefold.weights.storage import File, Folder, refusal, stays_inside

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
            try:
                found = get_hf_file_metadata(self._url(path))
            except errors.HfHubHTTPError as error:
                # Mirrors answer a bare 404, where the Hub says which of the three is missing.
                if error.response.status_code != 404 or isinstance(
                    error, errors.RepositoryNotFoundError | errors.RevisionNotFoundError
                ):
                    raise
                return None
        if found.size is None or not re.fullmatch(r"[0-9a-f]{40,64}", found.commit_hash or ""):
            raise refusal(self, f"the server does not give the commit and size of {path!r}")
        if self._commit not in (None, found.commit_hash):
            raise refusal(self, f"asked for {path!r} at commit {self._commit}, got {found.commit_hash}")
        self._commit = found.commit_hash
        return _HubFile(f"hf://{self._repo}@{self._commit}/{path}", self._url(path), found.size)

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
        data = np.empty(length, np.uint8)
        if length:
            self._download(start, data)
        data.flags.writeable = False
        return data

    def _download(self, start: int, data: Bytes) -> None:
        wanted = f"{start}-{start + data.size - 1}"
        headers = {**build_hf_headers(), "Range": f"bytes={wanted}", "Accept-Encoding": "identity"}
        timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
        with (
            _reporting(self),
            http_stream_backoff("GET", self._url, headers=headers, timeout=timeout, max_retries=2) as reply,
        ):
            if reply.is_error:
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
            filled = 0
            for chunk in reply.iter_bytes():
                filled += len(chunk)
                if filled > data.size:
                    break
                data[filled - len(chunk) : filled] = np.frombuffer(chunk, np.uint8)
        if filled != data.size:
            amount = "more" if filled > data.size else f"{filled:,}"
            raise refusal(self, f"asked for {data.size:,} bytes, but the server sent {amount}")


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
    except errors.HfHubHTTPError as error:
        raise refusal(place, _status_of(error.response)) from None
    except (httpx.HTTPError, OSError, UnicodeDecodeError) as error:
        # The library decodes the body of a server's error, which need not be text.
        raise refusal(place, f"cannot read from the Hub: {error}") from None


def _status_of(reply: httpx.Response) -> str:
    return f"the server answered {reply.status_code} {httpx.codes.get_reason_phrase(reply.status_code)}"
