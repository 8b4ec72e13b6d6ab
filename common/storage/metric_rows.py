"""Reads metrics.jsonl, which a kill, a full disk or an editor may have left with bad lines."""

from collections.abc import Iterable, Iterator

import msgspec

_COUNTERS = {"train_steps", "env_steps", "wall_seconds"}


def parse(lines: Iterable[bytes]) -> Iterator[dict[str, float]]:
    """The numbers of each line that is a row."""
    for line in lines:
        try:
            row: dict = msgspec.json.decode(line.lstrip(b"\0"), type=dict)
        except (msgspec.DecodeError, UnicodeDecodeError):
            continue
        numbers = {name: value for name, value in row.items() if type(value) in (int, float)}
        if numbers.keys() >= _COUNTERS:
            yield numbers
