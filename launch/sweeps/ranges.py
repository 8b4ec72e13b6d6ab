"""Reads what a sweep ranges over: `--seeds` and `--grid`."""

import itertools
import re
from collections.abc import Iterator, Sequence

from common.base.errors import UsageError

MOST_RUNS = 100_000


def seeds(text: str, first: int) -> list[int]:
    if re.fullmatch(r"\s*[0-9]{1,9}\s*", text):
        spans = [range(first, first + int(text))]
    else:
        parts = [
            re.fullmatch(r"([0-9]{1,15})(?:-([0-9]{1,15}))?", p.strip()) for p in text.split(",")
        ]
        spans = [range(int(p[1]), int(p[2] or p[1]) + 1) if p else range(0) for p in parts]
    if not all(spans) or sum(map(len, spans)) > MOST_RUNS:
        raise UsageError(
            f"--seeds takes a count like 3, a list like 0,3,7 or a range like 5-9, not {text!r}."
        )
    return list(itertools.chain(*spans))


def axes(texts: Sequence[str]) -> list[list[str]]:
    """Each as its assignments. They are sorted, so that their order does not rename the runs."""
    axes: dict[str, list[str]] = {}
    for text in texts:
        key, _, rest = (part.strip() for part in text.partition("="))
        values = [value.strip() for value in split(rest)]
        if not key or not all(values):
            raise UsageError(f"--grid takes KEY=A,B, like algorithm.n_step=1,3, not {text!r}.")
        if key == "seed":
            raise UsageError("Give the seeds with --seeds, not with --grid.")
        axes.setdefault(key, []).extend(f"{key}={value}" for value in values)
    return [list(dict.fromkeys(axes[key])) for key in sorted(axes)]


def split(text: str) -> Iterator[str]:
    """At each comma outside brackets and quotes."""
    depth = start = 0
    for token in re.finditer(r"""\"(?:\\.|[^"\\])*"|'[^']*'|[][{}(),]""", text):
        depth += (token[0] in "[{(") - (token[0] in "]})")
        if token[0] == "," and not depth:
            yield text[start : token.start()]
            start = token.end()
    yield text[start:]
