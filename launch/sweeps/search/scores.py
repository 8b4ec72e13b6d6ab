"""A run's score: its mean evaluation return over the budget, so that learning early counts."""

import dataclasses

import numpy as np

from common.base.errors import UsageError
from common.config import Config
from common.storage import metric_rows
from common.storage.run_folder import RunFolder
from launch.results import curves

STAGES = 10  # The equal parts of the budget, after each of which trials are compared.
_UNITS = {"env_steps": "steps", "train_steps": "updates", "episodes": "episodes"}


@dataclasses.dataclass(frozen=True)
class Budget:
    counter: str  # Its name under `stop` and in metrics.jsonl.
    limit: int
    goal: float | None  # The return that ends a run early.

    def __str__(self) -> str:
        return f"{self.limit:,} {_UNITS[self.counter]}"


def budget_of(config: Config) -> Budget:
    if not config.eval.episodes:
        raise UsageError(
            "A search scores its trials by their evaluations, and this experiment has none. Set "
            "eval.episodes above 0, and name an environment."
        )
    counters = ["train_steps"] if config.dataset.offline else list(_UNITS)
    for counter in counters:
        if (limit := getattr(config.stop, counter)) is not None:
            return Budget(counter, limit, config.stop.eval_return)
    raise UsageError(
        "A search needs the same amount of training for every trial, which a goal or a time limit "
        f"does not give. Add a budget, such as --set stop.{counters[0]}=50000."
    )


def by_stage(folder: RunFolder, budget: Budget, *, ended: bool) -> list[float]:
    """The mean return up to the end of each stage that the run's evaluations have passed.

    A run that has `ended` keeps its last return for the rest of the budget, so it has every stage,
    and the last is its score. It has none if it was never evaluated.
    """
    places, returns = _evaluations(folder, budget.counter)
    if not len(places):
        return []
    if budget.goal is not None:
        # Or luck in the evaluation that ends a run would outweigh how soon it came.
        returns = np.minimum(returns, budget.goal)
    ends = np.arange(1, STAGES + 1) * budget.limit / STAGES
    return [_mean(places, returns, end) for end in ends if ended or end <= places[-1]]


def final(folder: RunFolder, budget: Budget) -> tuple[list[float], str]:
    """Every stage of a run that has ended, or else none and the reason."""
    summary = folder.read_summary()
    if summary is None or not summary.ended_well:
        return [], "It did not finish."
    if summary.amiss:  # An old return would stand in for its last.
        return [], f"It finished, but {summary.amiss}."
    stages = by_stage(folder, budget, ended=True)
    return stages, "" if stages else "None of its evaluations gave a return."


def shown(score: float) -> str:
    return f"{score:,.{1 if abs(score) >= 100 else 2 if abs(score) >= 10 else 3}f}"


def _evaluations(folder: RunFolder, counter: str) -> tuple[np.ndarray, np.ndarray]:
    """`[evaluations]` places in the budget, and as many returns."""
    try:
        with open(folder.metrics, "rb") as lines:
            columns = curves.columns(metric_rows.parse(lines))
    except FileNotFoundError:
        columns = {}
    if "eval_return" not in columns:
        return np.zeros(0), np.zeros(0)
    scored = np.isfinite(columns["eval_return"])
    # Training goes on during an evaluation, so its row comes later than the weights that it scored.
    updates, counts = np.r_[0, columns["train_steps"]], np.r_[0, columns[counter]]
    places = np.interp(columns["eval_train_steps"][scored], updates, counts)
    return np.minimum(places, columns[counter][scored]), columns["eval_return"][scored]


def _mean(places: np.ndarray, returns: np.ndarray, end: float) -> float:
    """Of the line through the evaluations, which is level before the first and after the last."""
    x = np.r_[0, places[places < end], end]
    y = np.r_[returns[0], returns[places < end], np.interp(end, places, returns)]
    return float(np.trapz(y, x) / end)
