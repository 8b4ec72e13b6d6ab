"""How a sweep ends: a table on the screen, and results.csv and plot.png in its folder."""

import itertools
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from launch.local.display import duration
from launch.results import curves, tables
from launch.sweeps import bsuite_report
from launch.sweeps.run import Run

_FIGURES = (
    "eval_return",
    "last_eval_return",
    "env_steps",
    "episodes",
    "train_steps",
    "wall_seconds",
    "eval_cut_at",
)
_MOST_CURVES = 30


def write(root: Path, runs: Sequence[Run]) -> None:
    print(f"\n{tables.as_text(_returns(runs))}\n")
    if len({run.seed for run in runs}) > 1:
        print(f"{tables.ACROSS_SEEDS}\n")
    tables.write_csv(root / "results.csv", _each_run(runs))
    written = {"Each run": root / "results.csv"}
    if scored := [run for run in runs if run.bsuite_id and run.is_done()]:
        scores = bsuite_report.each_seed(scored)
        print(f"{tables.as_text(bsuite_report.means(scores))}\n")
        tables.write_csv(root / "bsuite.csv", scores)
        written["bsuite's scores"] = root / "bsuite.csv"
    if _draw(runs, root / "plot.png"):
        written["The curves"] = root / "plot.png"
    for label, path in written.items():
        print(f"  {label + ':':17}{path}")


def _each_run(runs: Sequence[Run]) -> list[dict[str, Any]]:
    rows = []
    for run in runs:
        summary = run.folder.read_summary()
        status = summary.status if summary and run.is_done() else "failed"
        figures = {name: getattr(summary, name, None) for name in _FIGURES}
        rows.append(
            {
                **run.labels,
                "seed": run.seed,
                "status": status,
                **figures,
                **run.info(),
                "folder": str(run.folder),
            }
        )
    return rows


def _returns(runs: Sequence[Run]) -> list[dict[str, str]]:
    """A row for each set of seeds, summed up over those that finished."""
    rows = []
    for group in tables.groups(runs, lambda run: (run.variant, run.bsuite_id)):
        ended: list[Any] = [run.folder.read_summary() for run in group if run.is_done()]
        row = {**group[0].labels, "runs": f"{len(ended)} of {len(group)}"}
        if ended:
            row["solved"] = str(sum(each.status == "solved" for each in ended))
            row["best evaluation"] = tables.across_seeds([each.eval_return for each in ended])
            row["last evaluation"] = tables.across_seeds([each.last_eval_return for each in ended])
            row |= info_columns([run for run in group if run.is_done()])
            row |= cut_column([each.eval_cut_at for each in ended])
            row["steps"] = f"{statistics.mean(each.env_steps for each in ended):,.0f}"
            row["time"] = duration(statistics.mean(each.wall_seconds for each in ended))
        rows.append(row)
    if all(row.get("solved", "0") == "0" for row in rows):
        return [{k: v for k, v in row.items() if k != "solved"} for row in rows]
    return rows


def info_columns(runs: Sequence[Run]) -> dict[str, str]:
    """Each of `env.info_keys`, across these seeds."""
    infos = [run.info() for run in runs]
    keys = dict.fromkeys(key for info in infos for key in info)
    return {key: tables.across_seeds([info.get(key) for info in infos]) for key in keys}


def cut_column(steps: Sequence[int | None]) -> dict[str, str]:
    """For a row whose returns are not all of whole episodes."""
    limits = sorted(set(filter(None, steps)))
    return {"episodes cut off at": " or ".join(f"{each:,}" for each in limits)} if limits else {}


def _draw(runs: Sequence[Run], path: Path) -> bool:
    from launch.results import figure

    read = [curves.read(run.folder, stops=run.labels) for run in runs if run.is_done()]
    groups = curves.grouped([run for run in read if run.metrics])
    if len(groups) > _MOST_CURVES:
        print(f"The plot has {_MOST_CURVES} of {len(groups)} curves. `chorus plot` draws others.")
    if groups:
        figure.save(dict(itertools.islice(groups.items(), _MOST_CURVES)), "env_steps", [], path)
    return bool(groups)
