"""Rows of results: grouped, summed up, and written as text or CSV."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from common.config import is_kwargs
from common.storage import atomic
from launch.results import estimates

ACROSS_SEEDS = "Across seeds, a score is the interquartile mean, with its 95% interval."


def groups(items: Iterable[Any], key: Callable[[Any], Any]) -> list[list[Any]]:
    found: dict[Any, list] = {}
    for item in items:
        found.setdefault(key(item), []).append(item)
    return list(found.values())


def across_seeds(values: Sequence[float | None]) -> str:
    """As `ACROSS_SEEDS` says."""
    if not (known := [value for value in values if value is not None]):
        return "-"
    estimate = estimates.of_seeds(known)
    return estimates.as_text(estimate.value, estimate.interval(), estimates.digits(known))


def _lines(rows: Sequence[dict[str, Any]], missing: str) -> list[list[Any]]:
    """The names that any row has, and then each row's values under them."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    return [names, *([row.get(name, missing) for name in names] for row in rows)]


def as_text(rows: Sequence[dict[str, str]]) -> str:
    lines = _lines(rows, "-")
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def write_csv(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows([map(_as_cell, line) for line in _lines(rows, "")])
    private = any(is_kwargs(name) for row in rows for name in row)
    atomic.write_file(path, text.getvalue().encode(errors="backslashreplace"), private=private)


def _as_cell(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula."""
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return (
        f"'{value}" if formula and not re.fullmatch(r"[-+][0-9.]+(e[-+]?[0-9]+)?", value) else value
    )
