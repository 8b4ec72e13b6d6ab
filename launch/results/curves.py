"""Runs' metrics as curves, with runs that differ only in their seed put together."""

import array
import collections
import dataclasses
import os
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from common.config import is_kwargs, toml_text
from common.storage import metric_rows
from common.storage.run_folder import RunFolder

_POINTS = 200


@dataclasses.dataclass(frozen=True)
class Run:
    name: str
    settings: Mapping[str, Any]  # By key, without the seed and most stop conditions.
    metrics: Mapping[str, np.ndarray]  # A value for each row, which is NaN if the row lacks it.


def read(folder: RunFolder, stops: Container[str] = ()) -> Run:
    """It needs none of the run's --imports. `stops` are the `stop.` keys that set runs apart."""
    data = toml_text.read_file(folder.config)
    sections = {name: each for name, each in data.items() if isinstance(each, dict)}
    settings = {
        f"{name}.{key}": value
        for name, each in sections.items()
        for key, value in each.items()
        if name != "stop" or f"stop.{key}" in stops
    }
    if not folder.metrics.exists():
        return Run(str(folder), settings, {})
    with open(folder.metrics, "rb") as lines:
        return Run(str(folder), settings, columns(metric_rows.parse(lines)))


def columns(rows: Iterable[Mapping[str, float]]) -> dict[str, np.ndarray]:
    found: dict[str, array.array] = collections.defaultdict(lambda: array.array("d"))
    count = 0
    for count, row in enumerate(rows, 1):
        for name, value in row.items():
            column = found[name]
            if gap := count - 1 - len(column):
                column.extend([np.nan] * gap)
            column.append(value)
    for column in found.values():
        column.extend([np.nan] * (count - len(column)))
    return {name: np.frombuffer(column) for name, column in found.items()}


def grouped(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Each group's label names what sets it apart."""
    tasks: dict[str, dict[str, list[Run]]] = {}
    for run in runs:
        subject = run.settings.get("env.id") or run.settings.get("dataset.uri")
        task = f"{run.settings.get('algorithm.name')} on {subject}"
        tasks.setdefault(task, {}).setdefault(repr(sorted(run.settings.items())), []).append(run)
    groups = {}
    for task, variants in tasks.items():
        firsts = [each[0].settings for each in variants.values()]
        known = dict.fromkeys(key for each in firsts for key in each)
        keys = [k for k in known if any(each.get(k) != firsts[0].get(k) for each in firsts)]
        values = [tuple(f"{k.split('.')[-1]}={each.get(k)}" for k in keys) for each in firsts]
        few = len(keys) <= 3 and not any(map(is_kwargs, keys))  # Those may hold a password.
        telling = few and len(set(values)) == len(values)
        for members, own in zip(variants.values(), values, strict=True):
            place = members[0].name.removeprefix(f"{os.getcwd()}/")
            label = ", ".join([task, *(own if telling else [place])])
            groups[label + (f" ({len(members)} runs)" if len(members) > 1 else "")] = members
    return groups


def band(runs: Sequence[Run], x: str, metric: str) -> tuple[np.ndarray, np.ndarray] | None:
    """`[points]` places and `[runs, points]` values. A run that has ended keeps its last."""
    curves = [np.c_[run.metrics[x], run.metrics[metric]] for run in runs if metric in run.metrics]
    curves = [curve[~np.isnan(curve[:, 1])] for curve in curves]
    if not curves:
        return None
    places = np.unique(np.concatenate([curve[:, 0] for curve in curves]))
    places = places[places >= max(curve[0, 0] for curve in curves)]
    if len(places) > _POINTS:
        places = np.linspace(places[0], places[-1], _POINTS)
        curves = [_thinned(curve) for curve in curves]
    return places, np.array([np.interp(places, *curve.T) for curve in curves])


def _thinned(curve: np.ndarray) -> np.ndarray:
    return np.array([part.mean(axis=0) for part in np.array_split(curve, min(len(curve), _POINTS))])


def time_shares(runs: Sequence[Run], role: str) -> dict[str, float]:
    """Each phase's share of a role's time, with each row weighted by how long it stands for."""
    totals: dict[str, float] = {}
    for run in runs:
        seconds = np.diff(run.metrics["wall_seconds"], prepend=0.0)
        for key, shares in run.metrics.items():
            if key.startswith(f"time/{role}/"):
                phase = key.split("/")[2]
                totals[phase] = totals.get(phase, 0) + float(np.nansum(seconds * shares))
    whole = sum(totals.values())
    return {phase: total / whole for phase, total in totals.items()} if whole else {}
