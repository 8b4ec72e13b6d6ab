"""What a search prints, and the tables and the plot that it leaves in its folder."""

import collections
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from common.base.errors import ChorusError
from launch.results import curves, tables
from launch.sweeps.report import cut_column, info_columns
from launch.sweeps.run import Run
from launch.sweeps.search import comparison, scores
from launch.sweeps.search import space as spaces
from launch.sweeps.search.plan import Search
from launch.sweeps.search.state import Record, Trial

_MOST_ROWS = 10
_SIDES = ("best config", "starting config")


def opening(search: Search, record: Record) -> None:
    total, done = _counts(search, record)
    count = f"{total} trial{'s' * (total > 1)} of up to {search.budget}"
    so_far = f", of which {done} {'is' if done == 1 else 'are'} done" * bool(done)
    parallel = min(search.parallel, total - done)
    pace = f", {parallel} at a time" * (total - done > 1)
    print(f"Searching with {count} in {search.root}{so_far}{pace}")
    if total == spaces.size(search.space):
        print("The ranges hold only that many combinations, so each is tried once.")
    goal = search.budget.goal
    cap = "" if goal is None else f" One that reaches the goal of {goal:g} counts as staying there."
    print(f"A trial's score is its mean evaluation return over those {search.budget}.{cap}")


def trial_began(trial: Trial, run: Run) -> None:
    verb = "goes on with" if run.folder.root.exists() else "tries"
    print(f"Trial {trial.number} {verb} {' '.join(trial.assignments)}", flush=True)


def trial_ended(search: Search, record: Record, trial: Trial) -> None:
    if trial.status == "failed":
        news = f"failed. {trial.failure}"
    elif trial.status == "pruned":
        news = f"was pruned (stopped early) at {_share(trial)} of its budget, as it lagged behind."
    else:
        best = record.ranked()[0]
        lead = f"Trial {best.number} leads with {scores.shown(best.score)}."
        news = f"scored {scores.shown(trial.score)}. {'It leads.' if best is trial else lead}"
    total, done = _counts(search, record)
    print(f"[{done}/{total}] Trial {trial.number} {news}", flush=True)


def trials(search: Search, record: Record) -> Trial:
    """Sums up the trials, and returns the best."""
    tables.write_csv(search.root / "trials.csv", [_row(search, each) for each in record.trials])
    if not (ranked := record.ranked()):
        first = record.trials[0]
        raise ChorusError(
            "Every trial failed. Mend the cause, and search again in a new --root_dir. The logs "
            f"of the first are in {search.run_of(first).folder.root / 'logs'}: {first.failure}"
        )
    counts = collections.Counter(trial.status for trial in record.trials)
    outcomes = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    rows = [
        {"trial": str(trial.number), "score": scores.shown(trial.score), **trial.values}
        | info_columns([search.run_of(trial)])
        for trial in ranked[:_MOST_ROWS]
    ]
    print(f"\nTrials: {outcomes}. The best that finished:\n\n{tables.as_text(rows)}")
    return ranked[0]


def closing(search: Search, best: Trial, sides: comparison.Sides, code: Sequence[str]) -> None:
    """`code` holds the flags that load the user's code."""
    results = [[comparison.score(run, search.budget) for run in side] for side in sides]
    rows, summed_up = [], []
    for name, runs, scored in zip(_SIDES, sides, results, strict=True):
        own = [_compared(name, run, score) for run, score in zip(runs, scored, strict=True)]
        each = ", ".join("none" if score is None else scores.shown(score) for score in scored)
        rows += own
        summed_up.append(
            {
                "on new seeds": name,
                "score of each": each,
                "best evaluation": tables.across_seeds([row["eval_return"] for row in own]),
                "last evaluation": tables.across_seeds([row["last_eval_return"] for row in own]),
                **info_columns([run for run in runs if run.has_ended()]),
                **cut_column([row["eval_cut_at"] for row in own]),
            }
        )
    tables.write_csv(search.root / "comparison.csv", rows)
    print(f"\n{tables.as_text(summed_up)}\n")
    if len(sides.best) > 1:
        print(tables.ACROSS_SEEDS)
    print(f"{comparison.verdict(*results)}\n")

    folder = search.root / f"best-{best.number}"  # More trials may bring another winner.
    again = [
        "chorus",
        "train",
        f"--config={search.best_file}",
        f"--root_dir={folder}",
    ]
    written: dict[str, object] = {
        "The best config": search.best_file,
        "Train with it": shlex.join([*again, *code]),
        "Each trial": search.root / "trials.csv",
        "Each new seed": search.root / "comparison.csv",
    }
    if _draw(sides, search.root / "plot.png"):
        written["Their curves"] = search.root / "plot.png"
    for label, what in written.items():
        print(f"  {label + ':':17}{what}")


def _counts(search: Search, record: Record) -> tuple[int, int]:
    """Of all trials, and of those that are over."""
    done = sum(trial.status != "running" for trial in record.trials)
    return max(search.trials, len(record.trials)), done


def _share(trial: Trial) -> str:
    return f"{len(trial.stages) / scores.STAGES:.0%}"


def _row(search: Search, trial: Trial) -> dict[str, Any]:
    return {
        "trial": trial.number,
        **trial.values,
        "status": trial.status,
        "score": trial.score if trial.status == "finished" else None,
        **search.run_of(trial).info(),
        "pruned_at": _share(trial) if trial.status == "pruned" else None,
        "failure": trial.failure,
        "folder": str(search.run_of(trial).folder),
    }


def _compared(name: str, run: Run, score: float | None) -> dict[str, Any]:
    summary = run.folder.read_summary() if run.has_ended() else None
    figures = ("eval_return", "last_eval_return", "env_steps", "train_steps", "wall_seconds")
    return {
        "config": name.split()[0],
        "seed": run.seed,
        "status": summary.status if summary else "failed",
        "score": score,
        **{figure: getattr(summary, figure, None) for figure in (*figures, "eval_cut_at")},
        **run.info(),
        "folder": str(run.folder),
    }


def _draw(sides: comparison.Sides, path: Path) -> bool:
    from launch.results import figure

    read = [[curves.read(run.folder) for run in side if run.has_ended()] for side in sides]
    groups = {name: runs for name, runs in zip(_SIDES, read, strict=True) if runs}
    if groups:
        figure.save(groups, "env_steps", [], path)
    return bool(groups)
