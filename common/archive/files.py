"""Episodes as gzipped TFRecord shards, in a local folder or on an object store."""

import gzip
import io
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping, Set
from pathlib import Path

from common.archive import episode, tfrecord
from common.base import uris
from common.base.errors import UsageError
from common.storage import atomic, object_store

SPEC, SUFFIX = "spec.json", ".tfrecord.gz"


class _Folder:
    """A local one, with the calls of an `ObjectStore`."""

    def __init__(self, path: str) -> None:
        self._root = Path(path)
        if file := next((p for p in (self._root, *self._root.parents) if os.path.isfile(p)), None):
            raise UsageError(f"An archive is a folder, but {file} is a file.")

    def names(self, _folder: str) -> list[str]:
        return os.listdir(self._root) if self._root.exists() else []

    def read(self, name: str) -> bytes | None:
        path = self._root / name
        return path.read_bytes() if path.exists() else None

    read_in_pieces = read

    def delete(self, name: str) -> None:
        (self._root / name).unlink(missing_ok=True)

    def write(self, name: str, content: bytes) -> None:
        self._root.mkdir(parents=True, exist_ok=True)
        atomic.write_file(self._root / name, content)


class Files:
    def __init__(self, uri: str) -> None:
        self._uri = uri
        self._objects: object_store.ObjectStore | _Folder = (
            object_store.ObjectStore(uri) if uris.is_uri(uri) else _Folder(uri)
        )

    def read_spec(self) -> bytes | None:
        return self._objects.read(SPEC)

    def write_spec(self, spec: bytes) -> None:
        # Another actor may have just begun the archive, and a name with a dot is half written.
        names = [name for name in self._objects.names("") if not name.startswith(".")]
        if names and SPEC not in names:
            raise UsageError(
                f"{self._uri} holds other files, and no archive's {SPEC}. Pick an empty folder."
            )
        self._objects.write(SPEC, spec)

    def write(self, records: Mapping[str, bytes]) -> None:
        """A shard is named for its episodes, so a retry replaces it."""
        name = f"episodes-{episode.identify(*records)}{SUFFIX}"
        self._objects.write(name, _packed(records.values()))

    def remove(self, part: str, records: Mapping[str, bytes], ids: Set[str]) -> None:
        if kept := [record for name, record in records.items() if name not in ids]:
            self._objects.write(part, _packed(kept))
        else:
            self._objects.delete(part)

    def parts(self) -> list[str]:
        names = self._objects.names("")
        return sorted(n for n in names if n.endswith(SUFFIX) and "/" not in n and n[0] != ".")

    def read(self, part: str) -> Iterator[bytes]:
        if (packed := self._objects.read_in_pieces(part)) is None:
            raise OSError(f"{part} has just been removed")
        try:
            if not packed:
                raise ValueError("it is empty")
            with gzip.GzipFile(fileobj=io.BytesIO(packed)) as shard:
                yield from tfrecord.read(shard)  # type: ignore[arg-type]
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError("it is cut short" if type(error) is EOFError else error) from None

    def show(self, part: str) -> str:
        return f"{self._uri}/{part}"


def _packed(records: Iterable[bytes]) -> bytes:
    return gzip.compress(b"".join(map(tfrecord.frame, records)), 1, mtime=0)
