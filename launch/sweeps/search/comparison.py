"""The best config against the starting one, on seeds that had no part in choosing it.

The winner of many trials owes some of its score to luck, which does not come back on a new seed.
"""

from collections.abc import Sequence
from typing import NamedTuple

from common.assembly import layers
from common.storage import atomic, run_folder
from launch.results import estimates
from launch.sweeps import pool
from launch.sweeps.run import Run
from launch.sweeps.search import scores
from launch.sweeps.search.plan import Search
from launch.sweeps.search.state import Record, Trial


class Sides(NamedTuple):
    """A run for each new seed."""

    best: list[Run]
    start: list[Run]


def sides(search: Search, best: Trial) -> Sides:
    """Writes best.toml. One side trains from that very file, as its user will."""
    source = search.run_of(best).folder.record_file
    heading = f"# The whole config of trial {best.number}, the best of a search.\n\n"
    text = heading.encode() + run_folder.recorded_config(source.read_bytes(), source)
    atomic.write_file(search.best_file, text, private=True)
    tuned, start = layers.read(config_file=str(search.best_file)), search.given([])
    place, seeds = f"comparison/trial-{best.number}", search.new_seeds
    return Sides(
        [search.run(place, seed, tuned, "best config,") for seed in seeds],
        [search.run("comparison/start", seed, start, "starting config,") for seed in seeds],
    )


def train(command: pool.Command, search: Search, record: Record, both: Sides) -> dict[str, str]:
    """Returns the cause of each failure, by the run's name."""
    runs = [run for pair in zip(*both, strict=True) for run in pair]
    waiting = [run for run in runs if not run.has_ended()]
    if waiting:
        seeds = f"seed{'s' * (len(both.best) > 1)} {', '.join(map(str, search.new_seeds))}"
        print(f"\nTraining the best config and the starting one on the new {seeds}.", flush=True)
    failures = pool.train(command, waiting, min(search.parallel, len(waiting)), len(runs))
    for run in runs:
        search.check_code(record, run)
    return failures


def score(run: Run, budget: scores.Budget) -> float | None:
    stages, _ = scores.final(run.folder, budget)
    return stages[-1] if stages else None


def verdict(best: Sequence[float | None], start: Sequence[float | None]) -> str:
    """What the two sides' scores show, and no more."""
    new, old = ([each for each in side if each is not None] for side in (best, start))
    if len(new) < len(best) or len(old) < len(start):
        return "Some of these runs have no score, so they do not show which config is better."
    tuned, untuned = estimates.of_seeds(new), estimates.of_seeds(old, stratum=1)
    figures = f"{scores.shown(tuned.value)} against {scores.shown(untuned.value)}"
    lead = tuned - untuned
    if lead.value <= 0:
        return (
            f"The best config is NOT better than the starting one on new seeds: {figures}. Keep "
            "the starting config, or search on with more --trials."
        )
    if not lead.sign(2 * estimates.RISK):  # Only a lead is claimed, so the test is one-sided.
        return (
            f"The best config scores higher on new seeds: {figures}. But with so few seeds that "
            "may be luck. Raise --seeds to find out."
        )
    return (
        f"The best config beats the starting one on new seeds: {figures}. Luck alone gives such a "
        "lead about one time in twenty."
    )
