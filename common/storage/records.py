"""Small JSON files that carry their format's version."""

from pathlib import Path
from typing import TypeVar

import msgspec

from common.base.errors import ChorusError, UsageError
from common.storage import atomic

T = TypeVar("T", bound=msgspec.Struct)

FORMAT = 1


def read(path: Path, kind: type[T], newest: int = FORMAT) -> T | None:
    """None if there is no such file. `newest` is the last format that `kind` can read."""
    try:
        return decode(path.read_bytes(), kind, path, newest)
    except FileNotFoundError:
        return None


def read_if_whole(path: Path, kind: type[T]) -> T | None:
    """For a file that the run can do without, or has elsewhere: None if it is damaged, too."""
    try:
        return read(path, kind)
    except UsageError:
        raise
    except ChorusError:
        return None


def decode(raw: bytes, kind: type[T], source: object, newest: int = FORMAT) -> T:
    try:
        return atomic.decode_versioned(raw, kind, source, newest)
    except msgspec.DecodeError as error:
        raise ChorusError(f"{source} is damaged ({error}). Restore it, or delete it.") from None


def write(path: Path, record: msgspec.Struct, *, private: bool = False) -> None:
    text = msgspec.json.format(msgspec.json.encode(record)) + b"\n"
    atomic.write_file(path, text, private=private)
