"""Runs' metrics as curves, with runs that differ only in their seed put together."""

import contextlib
import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from common.config import toml_text
from common.storage.run_folder import RunFolder

_POINTS = 200


@dataclasses.dataclass(frozen=True)
class Run:
    name: str
    settings: Mapping[str, Any]  # By key, without the seed and the stop conditions.
    rows: Sequence[Mapping[str, float]]


def read(folder: RunFolder) -> Run:
    """It needs none of the run's --imports."""
    rows = []
    for line in folder.metrics.read_bytes().splitlines() if folder.metrics.exists() else ():
        with contextlib.suppress(ValueError):  # A live run's last line may be half written.
            rows.append(json.loads(line))
    data = toml_text.read_file(folder.config)
    sections = {
        name: each for name, each in data.items() if isinstance(each, dict) and name != "stop"
    }
    settings = {f"{name}.{key}": v for name, each in sections.items() for key, v in each.items()}
    return Run(str(folder), settings, rows)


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
        keys = [k for k in firsts[0] if any(each.get(k) != firsts[0][k] for each in firsts)]
        for members in variants.values():
            values = [f"{key.split('.')[-1]}={members[0].settings.get(key)}" for key in keys]
            label = ", ".join([task, *(values if len(keys) <= 3 else [members[0].name])])
            groups[label + (f" ({len(members)} runs)" if len(members) > 1 else "")] = members
    return groups


def band(runs: Sequence[Run], x: str, metric: str) -> tuple[np.ndarray, np.ndarray] | None:
    """`[points]` places and `[runs, points]` values. A run that has ended keeps its last."""
    curves = [np.array([(r[x], r[metric]) for r in run.rows if metric in r]) for run in runs]
    curves = [curve for curve in curves if len(curve)]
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
        seconds = np.diff([0.0, *(row["wall_seconds"] for row in run.rows)])
        for row, weight in zip(run.rows, seconds, strict=True):
            for key, share in row.items():
                if key.startswith(f"time/{role}/"):
                    totals[key.split("/")[2]] = totals.get(key.split("/")[2], 0) + weight * share
    whole = sum(totals.values())
    return {phase: total / whole for phase, total in totals.items()} if whole else {}
