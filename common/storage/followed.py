"""Keeps hold of a folder that the user may move or rename while a run writes to it."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path


class Followed:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._descriptor = os.open(folder, os.O_RDONLY)
        self.alias = Path(f"/proc/self/fd/{self._descriptor}")  # It stays valid through a move.
        self._path, self._real = folder, self.alias.readlink()

    @property
    def path(self) -> Path:
        """Where it is now. If it was deleted, where it last was."""
        if (real := self.alias.readlink()) != self._real and real.exists():
            self._path = self._real = real
        return self._path

    def close(self) -> None:
        os.close(self._descriptor)


@contextlib.contextmanager
def alias(path: Path) -> Iterator[Path]:
    """Another name for `path`, which follows its folder. An OSError names `path` itself."""
    with contextlib.closing(Followed(path.parent)) as parent:
        try:
            yield parent.alias / path.name
        except OSError as error:
            if error.errno is None:
                raise
            raise OSError(error.errno, error.strerror, str(path)) from None
