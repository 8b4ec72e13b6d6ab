"""A file with a line for each episode that an actor collected, through all its starts."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from common.storage import atomic

FORMAT = 1


class Episode(msgspec.Struct):
    number: int  # Among the run's, from 1, as far as this actor knew.
    length: int
    total_reward: float = msgspec.field(name="return")
    info: dict[str, float] = {}  # Its value for each of env.info_keys.
    format: int = FORMAT


def append(path: Path, episodes: Iterable[Episode]) -> None:
    """After a line that a kill or a full disk cut short, it begins a new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a+b") as file:
        torn = file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"
        file.write(b"\n" * torn + msgspec.json.Encoder().encode_lines(episodes))


def read(path: Path) -> list[Episode]:
    """A run that went back to a checkpoint has numbers twice. The later line stands."""
    episodes = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with contextlib.suppress(msgspec.DecodeError):
            episode = atomic.decode_versioned(line, Episode, path, FORMAT)
            episodes[episode.number] = episode
    return [episodes[number] for number in sorted(episodes)]
