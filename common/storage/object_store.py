"""A folder on S3 or Google Cloud Storage, as plain calls that raise only OSError."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from common.base import extras
from common.base.errors import ChorusError
from common.storage import atomic

_EXTRAS = {"s3": "s3", "gs": "gcs"}
# The clients' own defaults take many minutes over a store that is down.
_OPTIONS: dict[str, dict[str, Any]] = {
    "s3": {"config_kwargs": {"retries": {"max_attempts": 1}}},
    "gs": {"requests_timeout": 60},
}
_ATTEMPTS = 2  # gcsfs makes six whatever it is told, which takes half a minute.
# Its timeout is for a whole request, however well that gets on. This much needs only 70 kB/s.
_PIECE_BYTES = 4 << 20


class Refused(PermissionError):
    """The store refuses a kind of call that it has never allowed, so waiting is of no use.

    Credentials that worked and then lapse may be renewed, and that is an outage like any other.
    """


class ObjectStore:
    """Its client starts threads, so make it only in a process that will fork no more."""

    def __init__(self, uri: str, guard: Callable[[], None] = lambda: None) -> None:
        """`guard` is called before each write and deletion, and may raise."""
        # That support looks each bucket up over gRPC, which needs more rights than objects do.
        os.environ.setdefault("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
        self.uri, self._guard = uri, guard
        self._scheme, self._root = uri.split("://", 1)
        self._allowed: set[str] = set()
        try:
            with self._errors("connect", allow=ImportError):
                self._client = self._connect()
        except ImportError:
            raise extras.missing(uri, _EXTRAS[self._scheme]) from None

    def _connect(self) -> Any:
        import fsspec

        options = _OPTIONS[self._scheme] | fsspec.config.conf.get(self._scheme, {})
        uncached = {"use_listings_cache": False, "skip_instance_cache": True}
        client = fsspec.filesystem(self._scheme, **options | uncached)
        client.retries = _ATTEMPTS
        return client

    @property
    def _files(self) -> Any:
        client = self._client = self._client or self._connect()
        return client

    def names(self, folder: str) -> list[str]:
        """Every object below `folder`, by its path from the root."""
        with self._errors("list"):
            paths = self._files.find(f"{self._root}/{folder}")
        names = [name.removeprefix(f"{self._root}/") for name in paths]
        # Any text can be an object's name, but these become local paths.
        return [name for name in names if not {"", ".", ".."} & set(name.split("/"))]

    def read(self, name: str) -> bytes | None:
        with self._errors("read"), contextlib.suppress(FileNotFoundError):
            return self._files.cat_file(f"{self._root}/{name}")
        return None

    def write(self, name: str, content: bytes) -> None:
        """An object appears whole or not at all."""
        self._guard()
        pieces = {"chunksize": _PIECE_BYTES} if self._scheme == "gs" else {}
        with self._errors("write"):
            self._files.pipe_file(f"{self._root}/{name}", content, **pieces)

    def download(self, name: str, path: Path) -> bool:
        """Says whether there was such an object."""
        content = self.read_in_pieces(name) if self._scheme == "gs" else self.read(name)
        if content is not None:
            atomic.write_file(path, content, private=True)
        return content is not None

    def read_in_pieces(self, name: str) -> bytes | None:
        """For an object of any size. One that is replaced meanwhile must only have grown."""
        path = f"{self._root}/{name}"
        with self._errors("read"), contextlib.suppress(FileNotFoundError):
            if (size := self._files.size(path)) <= _PIECE_BYTES:  # It may be replaced meanwhile.
                return self._files.cat_file(path)
            starts = range(0, size, _PIECE_BYTES)
            pieces = [self._files.cat_file(path, start=at, end=at + _PIECE_BYTES) for at in starts]
            if self._files.size(path) < size:
                raise OSError(f"{name} was replaced while it was being read")
            return b"".join(pieces)
        return None

    def delete(self, name: str) -> None:
        self._guard()
        with self._errors("delete"), contextlib.suppress(FileNotFoundError):
            self._files.rm_file(f"{self._root}/{name}")

    @contextlib.contextmanager
    def _errors(self, call: str, allow: type | tuple = ()) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each client has classes of its own.
            if isinstance(error, allow):
                raise
            # A client looks for credentials once, and gcsfs goes on without any in silence.
            self._client = None
            cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
            if call not in self._allowed and type(error) is FileNotFoundError:
                raise Refused(f"there is no such bucket ({cause})") from None
            if not _is_refusal(error):
                raise OSError(cause) from None
            if call in self._allowed:
                raise OSError(f"the credentials no longer work, so renew them ({cause})") from None
            raise Refused(f"permission to {call} was refused ({cause})") from None
        self._allowed.add(call)


def _is_refusal(error: Exception) -> bool:
    """gcsfs raises a plain OSError for a 403, which Google also sends to slow a client down."""
    text = str(error)
    forbidden = text.startswith("Forbidden") and "rate limit" not in text.lower()
    lacking = type(error).__name__ in ("NoCredentialsError", "PartialCredentialsError")
    unknown = getattr(error, "code", None) == 401
    return isinstance(error, PermissionError) or forbidden or lacking or unknown


@contextlib.contextmanager
def explained(uri: str) -> Iterator[None]:
    """Turns a store's failure into an error for the user."""
    try:
        yield
    except OSError as error:
        raise ChorusError(
            f"Cannot use {uri}: {error}. Check that the bucket exists, and this machine's "
            "credentials and endpoint for it."
        ) from None
