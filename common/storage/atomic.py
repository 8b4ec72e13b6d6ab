"""Writing files and folders so that a reader, or a resume, sees all of one or none of it.

A published folder lists its files in a manifest. Only listed files are ever deleted, so whatever
a user leaves in one survives.
"""

import contextlib
import ctypes
import errno
import functools
import logging
import os
import re
import shutil
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from common.base.errors import UsageError
from common.storage import followed

_log = logging.getLogger(__name__)

T = TypeVar("T")

FORMAT = 1
MANIFEST = "chorus_manifest.json"
_STAGING = re.compile(r"\.chorus-staging-[0-9a-f]{32}")
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


class Damaged(Exception):
    """A published folder is not what was written."""


class _Versioned(msgspec.Struct):
    format: int


class Manifest(msgspec.Struct):
    format: int
    files: dict[str, tuple[int, int]]  # Size and CRC-32, by relative path.


def write_file(path: Path, content: bytes, *, private: bool = False) -> None:
    """Replaces a file in one step. A `private` one is its owner's alone from its first instant."""
    temporary = _staging_path(path.parent)
    try:
        create = functools.partial(os.open, mode=0o600 if private else 0o666)
        with open(temporary, "xb", opener=create) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)


def make_private(path: Path) -> None:
    """Closes a file or a folder to all but its owner, if it is there."""
    try:
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o700)
    except FileNotFoundError:
        return
    except OSError as error:
        _log.warning("Others may be able to read %s (%s). Run chmod on it.", path, error.strerror)


def decode_versioned(raw: bytes, kind: type[T], source: object, known: int) -> T:
    """Looks at the version first: a newer layout is no damage."""
    header: _Versioned = msgspec.json.decode(raw, type=_Versioned)
    if (version := header.format) > known:
        raise UsageError(f"{source} has format {version}, from a newer Chorus. Upgrade Chorus.")
    return msgspec.json.decode(raw, type=kind)


@contextlib.contextmanager
def scratch(parent: Path, *, private: bool = True) -> Iterator[Path]:
    """A new folder on `parent`'s file system, removed afterwards."""
    folder = _staging_path(parent)
    folder.mkdir(0o700 if private else 0o777)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def publishing(destination: Path, *, private: bool = False) -> Iterator[Path]:
    """Yields an empty folder to fill, which then takes the place of `destination` in one step."""
    if destination.is_symlink() or destination.is_file():
        raise FileExistsError(errno.EEXIST, "Something else is in the way", str(destination))
    with (
        followed.alias(destination) as destination,
        scratch(destination.parent, private=private) as staging,
    ):
        yield staging
        for path in staging.rglob("*") if private else ():
            make_private(path)  # So that a copy of one is private too.
        files = {
            str(path.relative_to(staging)): _measure(path, sync=True)
            for path in sorted(staging.rglob("*"))
            if path.is_file()
        }
        write_file(staging / MANIFEST, msgspec.json.encode(Manifest(FORMAT, files)))
        if destination.exists():
            _copy_unlisted_files(destination, staging)
            _exchange(staging, destination)
        else:
            staging.rename(destination)
        _sync_folder(destination.parent)


def verify(folder: Path) -> None:
    """Raises `Damaged` unless every file is as it was written."""
    for name, expected in _read_manifest(folder).files.items():
        try:
            actual = _measure(folder / name)
        except OSError as error:
            raise Damaged(f"{name}: {error.strerror}") from None
        if actual != expected:
            cut = actual[0] != expected[0]
            raise Damaged(
                f"{name} has {actual[0]} of {expected[0]} bytes" if cut else f"{name} has changed"
            )


def read_whole(folder: Path) -> tuple[bytes, dict[str, bytes]]:
    """The manifest and its files, all of one version, though the folder may be replaced."""
    try:
        raw = (folder / MANIFEST).read_bytes()
        expected = decode_manifest(raw, folder).files
        contents = {name: (folder / name).read_bytes() for name in expected}
    except OSError as error:
        raise Damaged(str(error)) from None
    if {name: (len(each), zlib.crc32(each)) for name, each in contents.items()} != expected:
        raise Damaged("its files are not those in its manifest")
    return raw, contents


def remove(folder: Path) -> None:
    """Deletes what was published in `folder`, and the folder too if nothing else is in it."""
    try:
        names = [*_read_manifest(folder).files, MANIFEST]
    except Damaged:
        return
    if not _unlisted_files(folder):
        # Gone in one step, so that no reader finds half of it.
        shutil.rmtree(folder.rename(_staging_path(folder.parent)))
        return
    kept = set_aside(folder, "kept")
    for name in names:
        (kept / name).unlink(missing_ok=True)


def clear_staging(parent: Path) -> None:
    """Removes what a killed process left half-written. Call it as `parent`'s only writer."""
    for path in parent.iterdir() if parent.is_dir() else ():
        if _STAGING.fullmatch(path.name):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


class Series:
    """Folders named by a prefix and a growing number, of which the newest few are kept."""

    def __init__(self, parent: Path, prefix: str) -> None:
        self.parent, self._prefix = parent, prefix

    def path(self, number: int) -> Path:
        return self.parent / f"{self._prefix}{number:010d}"

    def numbers(self) -> list[int]:
        """Oldest first."""
        paths = [path for path in self.parent.glob(f"{self._prefix}*") if path.is_dir()]
        return sorted(int(p.name.removeprefix(self._prefix)) for p in paths if self.holds(p))

    def holds(self, path: Path) -> bool:
        """Whether `path` is named as one of the series."""
        named = re.fullmatch(rf"{self._prefix}\d{{10,}}", path.name)
        return path.parent == self.parent and bool(named)

    def next_path(self) -> Path:
        return self.path(max(self.numbers(), default=0) + 1)

    def prune(self, keep: int) -> None:
        ours = [n for n in self.numbers() if (self.path(n) / MANIFEST).exists()]
        for number in ours[:-keep]:
            remove(self.path(number))

    def has_whole(self) -> bool:
        for number in reversed(self.numbers()):
            with contextlib.suppress(Damaged):
                verify(self.path(number))
                return True
        return False

    def newest_whole(self, *, read_only: bool = False) -> Path | None:
        """The newest folder that passes `verify`.

        Damaged ones that are newer are renamed, so that they never count among those kept.
        """
        damaged: list[Path] = []
        for folder in map(self.path, reversed(self.numbers())):
            try:
                verify(folder)
            except Damaged as error:
                _log.warning("Skipping the damaged checkpoint %s (%s).", folder, error)
                damaged.append(folder)
                continue
            if damaged:
                _log.warning("Falling back to the checkpoint %s.", folder)
            for each in [] if read_only else damaged:
                set_aside(each, "damaged")
            return folder
        return None


def _staging_path(parent: Path) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    return parent / f".chorus-staging-{uuid.uuid4().hex}"


def set_aside(folder: Path, label: str) -> Path:
    return folder.rename(folder.with_name(f"{label}-{uuid.uuid4().hex[:6]}-{folder.name}"))


def _measure(path: Path, *, sync: bool = False) -> tuple[int, int]:
    size = checksum = 0
    with open(path, "rb") as file:
        while block := file.read(1 << 22):
            size, checksum = size + len(block), zlib.crc32(block, checksum)
        if sync:
            os.fsync(file.fileno())
    return size, checksum


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # Some network file systems cannot.
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _read_manifest(folder: Path) -> Manifest:
    try:
        return decode_manifest((folder / MANIFEST).read_bytes(), folder)
    except OSError:
        raise Damaged("its manifest is missing or unreadable") from None


def decode_manifest(raw: bytes, source: object) -> Manifest:
    try:
        manifest = decode_versioned(raw, Manifest, source, FORMAT)
    except msgspec.DecodeError:
        raise Damaged("its manifest is missing or unreadable") from None
    if any(Path(name).is_absolute() or ".." in Path(name).parts for name in manifest.files):
        raise Damaged("its manifest names files outside it")
    return manifest


def _unlisted_files(folder: Path) -> list[Path]:
    try:
        ours = {*_read_manifest(folder).files, MANIFEST}
    except Damaged:
        ours = {MANIFEST}
    files = [p.relative_to(folder) for p in folder.rglob("*") if p.is_symlink() or not p.is_dir()]
    return [path for path in files if str(path) not in ours]


def _copy_unlisted_files(old: Path, new: Path) -> None:
    for name in _unlisted_files(old):
        target = new / name
        if target.exists():
            target = target.with_name(f"kept-{uuid.uuid4().hex[:6]}-{target.name}")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(old / name, target, follow_symlinks=False)


def _exchange(first: Path, second: Path) -> None:
    """Swaps two folders; in one step, where the file system can."""
    libc = ctypes.CDLL(None, use_errno=True)
    if hasattr(libc, "renameat2"):
        if not libc.renameat2(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE):
            return
        if (code := ctypes.get_errno()) not in (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP):
            raise OSError(code, os.strerror(code), str(second))
    aside = set_aside(second, "old")
    first.rename(second)
    aside.rename(first)
