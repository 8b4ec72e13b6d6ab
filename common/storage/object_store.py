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
_ATTEMPTS = 2  # gcsfs makes six whatever it is told, which takes half a minute.
_SILENCE_SECONDS = 60.0
_SLOWEST_BYTES_PER_SECOND = 20e3  # An upload that is slower than this has stalled.
_GCS_PIECE_BYTES = 4 << 20  # A failed request repeats only its own piece.


def _options(scheme: str) -> dict[str, Any]:
    """The clients' own defaults take many minutes over a store that is down."""
    if scheme == "s3":
        return {"config_kwargs": {"retries": {"max_attempts": 1}}}
    import aiohttp

    # A limit on a whole request would also end one that is slow but getting on.
    silence = aiohttp.ClientTimeout(sock_connect=_SILENCE_SECONDS, sock_read=_SILENCE_SECONDS)
    return {"requests_timeout": silence}


class ObjectStore:
    """Its client starts threads, so make it only in a process that will fork no more."""

    def __init__(self, uri: str, guard: Callable[[], None] = lambda: None) -> None:
        """`guard` is called before each write and deletion, and may raise."""
        # That support looks each bucket up over gRPC, which needs more rights than objects do.
        os.environ.setdefault("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
        self.uri, self._guard = uri, guard
        self._scheme, self._root = uri.split("://", 1)
        try:
            with self._errors(allow=ImportError):
                self._client = self._connect()
        except ImportError:
            raise extras.missing(uri, _EXTRAS[self._scheme]) from None

    def _connect(self) -> Any:
        import fsspec

        own = _options(self._scheme) | fsspec.config.conf.get(self._scheme, {})
        uncached = {"use_listings_cache": False, "skip_instance_cache": True}
        client = fsspec.filesystem(self._scheme, **own | uncached)
        client.retries = _ATTEMPTS
        return client

    @property
    def _files(self) -> Any:
        client = self._client = self._client or self._connect()
        return client

    def names(self, folder: str) -> list[str]:
        """Every object below `folder`, by its path from the root."""
        with self._errors():
            found = self._files.find(f"{self._root}/{folder}")
        names = [name.removeprefix(f"{self._root}/") for name in found]
        # Any text can be an object's name, but these become local paths.
        return [name for name in names if not {"", ".", ".."} & set(name.split("/"))]

    def read(self, name: str) -> bytes | None:
        with self._errors(), contextlib.suppress(FileNotFoundError):
            return self._files.cat_file(f"{self._root}/{name}")
        return None

    def write(self, name: str, content: bytes) -> None:
        """An object appears whole or not at all."""
        self._guard()
        seconds = 2 * _SILENCE_SECONDS + len(content) / _SLOWEST_BYTES_PER_SECOND
        pieces = {"chunksize": _GCS_PIECE_BYTES} if self._scheme == "gs" else {}
        with self._errors():
            self._files.pipe_file(f"{self._root}/{name}", content, timeout=seconds, **pieces)

    def download(self, name: str, path: Path) -> bool:
        """Says whether there was such an object."""
        content = self.read(name)
        if content is not None:
            atomic.write_file(path, content)
        return content is not None

    def delete(self, name: str) -> None:
        self._guard()
        with self._errors(), contextlib.suppress(FileNotFoundError):
            self._files.rm_file(f"{self._root}/{name}")

    @contextlib.contextmanager
    def _errors(self, allow: type | tuple = ()) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each client has classes of its own.
            if isinstance(error, allow):
                raise
            # A client looks for credentials once, and gcsfs goes on without any in silence.
            self._client = None
            raise OSError(str(error).strip().rstrip(".") or type(error).__name__) from None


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
