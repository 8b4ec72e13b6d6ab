"""Scores with intervals, and whether one is above another. Everything that compares uses these.

A policy's score is its mean return. That of several seeds is the interquartile mean of theirs, with
a stratified bootstrap (Agarwal et al., 2021, "Deep RL at the Edge of the Statistical Precipice").
"""

import dataclasses
import math
import statistics
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

RISK = 0.05  # That an interval misses the truth, or that any verdict of a comparison is wrong.
_FEWEST_SEEDS = 3  # For a verdict.
_RESAMPLES = 2000
_NORMAL_END = statistics.NormalDist().inv_cdf(1 - RISK / 2)


@dataclasses.dataclass(frozen=True)
class _Noise:
    """How far an estimate moves when its `count` episodes, or seeds, are drawn again."""

    errors: np.ndarray  # [resamples]
    count: int

    @property
    def unbiased(self) -> np.ndarray:
        return self.errors * math.sqrt(self.count / (self.count - 1))


@dataclasses.dataclass(frozen=True)
class Estimate:
    """`a - b` is the paired difference of two that met the same episodes."""

    value: float
    returns: np.ndarray | None = None  # Of each episode, as means over any seeds.
    of_episodes: _Noise | None = None
    of_seeds: tuple[_Noise, ...] = ()

    def __sub__(self, other: "Estimate") -> "Estimate":
        ours, theirs = self.of_episodes, other.of_episodes
        return Estimate(
            float(_gap(self.value, other.value)),
            None if self.returns is None else _gap(self.returns, other.returns),
            ours and theirs and _Noise(ours.errors - theirs.errors, ours.count),
            self.of_seeds + other.of_seeds,
        )

    def interval(self, risk: float = RISK) -> list[float] | None:
        """None if there was nothing to resample.

        A bootstrap's own percentiles are too narrow for a small sample: with three seeds they miss
        one time in four. So they are stretched by Student's t, with Welch's degrees of freedom.
        """
        from scipy import special

        noises = [*filter(None, [self.of_episodes]), *self.of_seeds]
        if any(each.count < 2 for each in noises) or not noises:
            return None
        variances = np.array([each.unbiased.var() for each in noises])
        if not variances.any():
            return [self.value, self.value]
        shares = variances / variances.sum()
        freedom = 1 / np.sum(shares**2 / [each.count - 1 for each in noises])
        ends = np.quantile(sum(each.unbiased for each in noises), [RISK / 2, 1 - RISK / 2])
        errors = np.maximum(np.abs(ends) / _NORMAL_END, math.sqrt(variances.sum()))
        return (self.value + errors * special.stdtrit(freedom, [risk / 2, 1 - risk / 2])).tolist()

    def sign(self, risk: float = RISK) -> int:
        """Of a difference: 1 or -1 if it is beyond luck, and otherwise 0."""
        interval = self.interval(risk)
        if interval is None or self._has_few_seeds(risk) or self._has_few_episodes(risk):
            return 0
        return int(interval[0] > 0) - int(interval[1] < 0)

    def needs_seeds(self, risk: float = RISK) -> bool:
        """Whether more seeds would settle a difference sooner than more episodes."""
        if self._has_few_seeds(risk) or self._has_few_episodes(risk):
            return self._has_few_seeds(risk)
        of_episodes = self.of_episodes.errors.var() if self.of_episodes else 0.0
        return sum(each.errors.var() for each in self.of_seeds) > of_episodes

    def _has_few_episodes(self, risk: float) -> bool:
        return self.returns is not None and _could_be_tosses(np.count_nonzero(self.returns), risk)

    def _has_few_seeds(self, risk: float) -> bool:
        counts = [each.count for each in self.of_seeds]
        on_both_sides = len(counts) > 1 and _could_be_tosses(sum(counts), risk)
        return on_both_sides or any(count < _FEWEST_SEEDS for count in counts)


def _could_be_tosses(count: int, risk: float) -> bool:
    """Whether luck may give one side all of so many wins. The interval would then have no width."""
    return 2 * 0.5**count > risk


def of_returns(returns: ArrayLike, stratum: int = 0) -> Estimate:
    """From `[episodes]` returns, or `[seeds, episodes]`.

    All estimates resample the same episodes, and each `stratum` resamples its seeds by itself.
    """
    table = np.atleast_2d(np.asarray(returns, np.float64))
    across_seeds, count = of_seeds(table.mean(axis=1), stratum), table.shape[1]
    random = np.random.default_rng(0)
    draws = (
        np.bincount(random.integers(count, size=count), None, count) for _ in range(_RESAMPLES)
    )
    scores = _interquartile_mean(np.array([table @ times for times in draws]) / count)
    noise = _Noise(scores - scores.mean(), count)
    return dataclasses.replace(across_seeds, returns=table.mean(axis=0), of_episodes=noise)


def of_seeds(scores: Sequence[float] | np.ndarray, stratum: int = 0) -> Estimate:
    """From one score for each seed."""
    values = np.asarray(scores, np.float64)
    if len(values) == 1:
        return Estimate(float(values[0]))
    from scipy import stats

    with warnings.catch_warnings(action="ignore"):  # It warns if all the scores are equal.
        resampled = stats.bootstrap(
            (values,),
            _interquartile_mean,
            n_resamples=_RESAMPLES,
            method="percentile",
            rng=np.random.default_rng([1, stratum]),
        ).bootstrap_distribution
    noise = _Noise(resampled - resampled.mean(), len(values))
    return Estimate(float(_interquartile_mean(values)), of_seeds=(noise,))


def _gap(ours: Any, theirs: Any) -> np.ndarray:
    """The mean of equal numbers may differ from them in its last digit."""
    return np.where(np.isclose(ours, theirs, rtol=1e-12, atol=0), 0.0, ours - theirs)


def _interquartile_mean(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """Without the lowest and the highest quarter, in whole values: of three, it is the mean."""
    if values.shape[axis] < 4:  # Importing scipy.stats takes longer than scoring a rule.
        return values.mean(axis)
    from scipy import stats

    return stats.trim_mean(values, 0.25, axis)


def digits(values: ArrayLike) -> int:
    """How many decimals to show of such values."""
    largest = np.abs(values).max()
    return min(6, max(1, 2 - math.floor(math.log10(largest)))) if largest else 1


def as_text(value: float, interval: Sequence[float] | None, decimals: int) -> str:
    middle, *ends = (f"{each:z,.{decimals}f}" for each in (value, *(interval or ())))
    return f"{middle} ({ends[0]} to {ends[1]})" if len(set(ends)) > 1 else middle
