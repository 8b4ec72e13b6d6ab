"""Draws the suite's curves, with the published scores beside them."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from benchmarks.suite_tasks import TASKS

_COLOURS = {"default": "#0072b2", "classic": "#d55e00"}
_COLUMNS = 4
_PUBLISHED = {"color": "0.35", "linestyle": ":", "linewidth": 1.2}


def draw(runs: dict[str, dict[str, Any]], path: Path) -> None:
    begun = {key.partition(", ")[0] for key in runs}
    shown = (name for name, task in TASKS.items() if task.has_classic and task.reward_unit == 1)
    names = [name for name in shown if name in begun]
    rows = math.ceil((len(names) + 1) / _COLUMNS)
    figure = Figure((3.1 * _COLUMNS, 2.1 * rows), layout="constrained")
    panels = list(figure.subplots(rows, _COLUMNS, squeeze=False).flat)
    for name, panel in zip(names, panels, strict=False):
        _draw_task(panel, name, runs)
    for panel in panels[len(names) :]:
        panel.axis("off")
    lines = [Line2D([], [], color=c, label=f"{recipe} recipe") for recipe, c in _COLOURS.items()]
    lines.append(Line2D([], [], label="published", **_PUBLISHED))  # type: ignore[arg-type]
    panels[len(names)].legend(handles=lines, loc="center", title="One line for each seed")
    figure.supxlabel("environment steps")
    figure.supylabel("evaluation return")
    figure.savefig(path, dpi=90)


def _draw_task(panel: Axes, name: str, runs: dict[str, dict[str, Any]]) -> None:
    for recipe, colour in _COLOURS.items():
        for key, run in runs.items():
            if key.startswith(f"{name}, {recipe} seed") and "curve" in run:
                points = np.array([each.split(":") for each in run["curve"].split()], float)
                panel.plot(*points.T, color=colour, linewidth=1, alpha=0.8)
    for who, score in TASKS[name].published.items():
        panel.axhline(score, **_PUBLISHED)  # type: ignore[arg-type]
        panel.annotate(who, (0.02, score), xycoords=("axes fraction", "data"), va="top", size=8)
    panel.set_title(name, size=10)
    panel.set_xlim(left=0)
    panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    panel.tick_params(labelsize=8)
    panel.spines[["top", "right"]].set_visible(False)
