"""Draws learning curves above the time breakdown, and comparisons."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from common.storage import atomic
from launch.results import comparing, curves
from launch.results.curves import Run

_X_LABELS = {"env_steps": "environment steps", "train_steps": "updates", "wall_seconds": "seconds"}
_TITLES = {
    "eval_return": "Evaluation return",
    "episode_return": "Return while exploring",
    "estimated_return": "Return estimated from logs",
}
_PHASES = {
    "actor": {"environment": "#4c9f70", "policy": "#8cc7a1", "write": "#e3b655", "wait": "#d5d5d5"},
    "learner": {
        "train": "#3f6fb0",
        "sample": "#93b3dd",
        "publish": "#e3b655",
        "checkpoint": "#c9784a",
        "wait": "#d5d5d5",
    },
}
_STYLE: Any = {
    "text.parse_math": False,  # Names are the user's text, dollar signs included.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "font.size": 10,
}
_LABELLED_SHARE = 0.07
_MOST_DOTS, _LONGEST_NAME = 1000, 26


def save(groups: Mapping[str, Sequence[Run]], x: str, metrics: Sequence[str], path: Path) -> None:
    """Without `metrics`, it draws the returns. The file appears whole."""
    known = {name for runs in groups.values() for run in runs for name in run.metrics}
    metrics = metrics or [name for name in _TITLES if name in known] or ["train_steps_per_second"]
    if not any(run.metrics[x].any() for runs in groups.values() for run in runs):
        x = "train_steps"  # Offline runs take no steps.
    with atomic.scratch(path.parent) as scratch:
        draw(groups, x, metrics, scratch / path.name)
        (scratch / path.name).replace(path)


def draw(groups: Mapping[str, Sequence[Run]], x: str, metrics: Sequence[str], path: Any) -> None:
    with matplotlib.style.context(["default", _STYLE]):  # Importing bsuite's analysis sets another.
        heights = [3.2, 0.55 + 0.28 * len(groups)]
        size = (5.0 * max(2, len(metrics)), sum(heights) + 1.2 + 0.12 * len(groups))
        figure: Any = Figure(size, dpi=110, layout="constrained")
        above, below = figure.subfigures(
            2, 1, height_ratios=[heights[0] + 0.12 * len(groups), heights[1] + 0.5]
        )
        for axes, metric in zip(
            above.subplots(1, len(metrics), squeeze=False)[0], metrics, strict=True
        ):
            _curves(axes, groups, x, metric)
        keys = [matplotlib.lines.Line2D([], [], lw=2, **_line(n)) for n in range(len(groups))]
        above.legend(keys, list(groups), loc="outside lower center", ncols=2, frameon=False)
        for axes, role in zip(below.subplots(1, 2), _PHASES, strict=True):
            _breakdown(axes, groups, role)
        figure.savefig(path)


def save_comparison(comparison: dict[str, Any], path: Path) -> None:
    """The scores above their differences. The file appears whole."""
    policies, pairs = comparison["policies"], comparing.shown_differences(comparison)
    heights = [1.1 + 0.45 * len(policies), *[1.1 + 0.35 * len(pairs)] * bool(pairs)]
    with matplotlib.style.context(["default", _STYLE]), atomic.scratch(path.parent) as scratch:
        figure: Any = Figure((9, sum(heights)), dpi=110, layout="constrained")
        axes = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        _scores(axes[0], policies)
        axes[0].set_title(comparing.heading(comparison))
        if pairs:
            _differences(axes[1], pairs)
        figure.savefig(scratch / path.name)
        (scratch / path.name).replace(path)


def _scores(axes: Any, policies: Sequence[dict[str, Any]]) -> None:
    for row, each in enumerate(policies):
        seeds = each["kind"] == "seeds"
        dots = np.mean(each["returns"], axis=1) if seeds else each["returns"][0][:_MOST_DOTS]
        style = {"marker": "D", "alpha": 0.6} if seeds else {"marker": "o", "alpha": 0.25}
        heights = row + np.linspace(0.18, 0.42, len(dots))
        axes.scatter(dots, heights, s=12, color=f"C{row}", lw=0, **style)
        _point(axes, row, each["score"], each["interval"], f"C{row}")
    _label_rows(axes, [_short(each["name"]) for each in policies])
    key = ", and diamonds are seeds" * any(each["kind"] == "seeds" for each in policies)
    axes.set_xlabel(f"Mean return with its 95% interval. Dots are episodes{key}.")


def _differences(axes: Any, pairs: Sequence[dict[str, Any]]) -> None:
    axes.axvline(0, color="black", lw=0.8)
    for row, each in enumerate(pairs):
        color = "#2f7d4f" if each["verdict"] == "better" else "#808080"
        _point(axes, row, each["difference"], each["interval"], color)
        place = {"transform": axes.get_yaxis_transform(), "va": "center"}
        axes.text(1.01, row, each["verdict"], color=color, **place)
    _label_rows(axes, [f"{_short(each['first'])} vs {_short(each['second'])}" for each in pairs])
    axes.set(title="Paired differences", xlabel="The intervals hold together at 95%.")


def _point(axes: Any, row: int, value: float, interval: list[float] | None, color: str) -> None:
    axes.plot(interval or [value] * 2, [row] * 2, "|-", color=color, lw=2, ms=10)
    axes.plot(value, row, "o", color=color, ms=5)


def _label_rows(axes: Any, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.5)
    axes.grid(axis="x", alpha=0.25)


def _short(name: str) -> str:
    """Folders differ at their ends."""
    return name if len(name) <= _LONGEST_NAME else f"…{name[1 - _LONGEST_NAME :]}"


def _line(index: int) -> dict[str, Any]:
    """There are ten colours."""
    return {"color": f"C{index}", "linestyle": ("-", "--", ":")[index // 10 % 3]}


def _curves(axes: Any, groups: Mapping[str, Sequence[Run]], x: str, metric: str) -> None:
    for index, runs in enumerate(groups.values()):
        if (found := curves.band(runs, x, metric)) is not None:
            places, values = found
            marker = "o" if len(places) < 15 else None
            axes.plot(places, values.mean(axis=0), marker=marker, ms=3, **_line(index))
            axes.fill_between(
                places, values.min(0), values.max(0), color=f"C{index}", alpha=0.2, lw=0
            )
    axes.set(title=_TITLES.get(metric, metric), xlabel=_X_LABELS[x])
    axes.set_xlim(left=0)
    axes.grid(alpha=0.25)
    if x != "wall_seconds":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _breakdown(axes: Any, groups: Mapping[str, Sequence[Run]], role: str) -> None:
    phases = _PHASES[role]
    for index, runs in enumerate(groups.values()):
        shares, left = curves.time_shares(runs, role), 0.0
        for phase, color in phases.items():
            share = shares.get(phase, 0.0)
            axes.barh(index, share, 0.75, left, color=color, label=None if index else phase)
            if share >= _LABELLED_SHARE:
                axes.text(left + share / 2, index, f"{share:.0%}", ha="center", va="center", size=8)
            left += share
    axes.set(title=f"The {role}'s time", xlim=(0, 1), ylim=(len(groups) - 0.5, -0.5))
    axes.set_yticks(range(len(groups)), ["■"] * len(groups))
    for index, label in enumerate(axes.get_yticklabels()):
        label.set_color(f"C{index}")
    axes.tick_params(left=False, bottom=False, labelbottom=False)
    axes.spines[:].set_visible(False)
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": len(phases)}
    axes.legend(**place, frameon=False, fontsize=8, handlelength=1, columnspacing=1)
