import math
import statistics

import pytest

from launch.sweeps.search import space, study
from launch.sweeps.search.state import Trial

RATES = space.parse(["a.rate=log:1e-6..1.0"])


def search(ranges, count, score, seed=0):
    trials = []
    for number in range(1, count + 1):
        values = study.propose(ranges, trials, seed)
        found = score(values)
        outcome = ("failed", []) if found is None else ("finished", [found] * 10)
        trials.append(Trial(number, values, *outcome))
    return trials


def exponent(values):
    return math.log10(float(values["a.rate"]))


def test_later_trials_gather_at_the_peak():
    trials = search(RATES, 40, lambda values: -abs(exponent(values) + 5))
    # Half of all random draws would be more than 2 away.
    assert statistics.median(-trial.score for trial in trials[20:]) < 0.7


def test_later_trials_keep_away_from_values_that_fail():
    trials = search(RATES, 40, lambda values: None if exponent(values) > -4 else 1.0)
    assert sum(trial.status == "failed" for trial in trials[20:]) < 7  # At random, 13 would.


def test_the_seed_and_the_trials_so_far_decide_the_next_values():
    first, again, other = (search(RATES, 10, exponent, seed) for seed in (0, 0, 1))
    assert first == again and first != other
    assert len({trial.values["a.rate"] for trial in first[:8]}) == 8


def test_a_finite_space_is_covered_without_a_repeat():
    ranges = space.parse(["a.n=1..6", "a.sizes=[8,8],[16]"])
    trials = search(ranges, 12, lambda values: float(values["a.n"]))
    assert {(trial.values["a.n"], trial.values["a.sizes"]) for trial in trials} == {
        (n, sizes) for n in "123456" for sizes in ("[8,8]", "[16]")
    }


@pytest.mark.parametrize(
    ("finished", "stages", "outlook", "poor"),
    [
        ([1, 2, 3, 100], [2.4] * 3, 2.4, True),
        ([1, 2, 3, 100], [0, 0, 1], 2.6, False),  # It has just begun to do well.
        ([1, 2, 3, 100], [2.6] * 3, 0, False),
        ([1, 2, 3, 100], [0] * 2, 0, False),  # Too early to tell.
        ([1, 2, 3, 100], [0] * 10, 0, False),  # Too late to save anything.
        ([1, 2, 3], [0] * 5, 0, False),  # Too few to compare with.
    ],
)
def test_a_trial_is_poor_below_the_median_of_the_finished_ones(finished, stages, outlook, poor):
    values = {"a.rate": "0.1"}
    trials = [Trial(n, values, "finished", [score] * 10) for n, score in enumerate(finished, 1)]
    trials += [Trial(8, values, "failed"), Trial(9, values, "running", stages)]
    assert study.is_poor(RATES, trials, trials[-1], outlook) is poor
