"""Scores weights on seeded episodes, so that two policies meet the very same ones."""

import functools
import math
from typing import Any

import numpy as np

from actor import survey
from actor.episodes import play
from actor.policy import BatchPolicy
from common.config.experiment import Experiment
from common.environments import factory
from common.wire.weights import Weights

_RESAMPLES = 2000


class Scorer:
    def __init__(self, experiment: Experiment, episodes: int, seed: int) -> None:
        config = experiment.config
        self._settings, self._episodes, self._seed = factory.for_evaluation(config), episodes, seed
        wrap = factory.scoring_wrap(config, experiment.spaces)
        most = factory.spare_size(self._settings, config, episodes)
        self.plan = survey.plan(experiment, self._settings, most, wrap=wrap)
        self._make = functools.partial(
            factory.make_batch,
            self._settings,
            experiment.spaces,
            self.plan.copies,
            seed,
            repeatable=True,
            fresh=bool(config.eval.fresh_envs),
            wrap=wrap,
        )
        self._envs, self._used = self._make(), False
        self._policy = BatchPolicy(experiment, "evaluation", self.plan.copies, seed)

    def score(self, weights: Weights) -> dict[str, Any]:
        """Episode i is reset with the seed plus i."""
        if self._used and self.plan.in_order:  # Each policy begins with the first episode.
            self._envs.close()
            self._envs = self._make()
        self._used = True
        self._policy.load(weights)
        self._policy.reseed(self._seed)
        played = play(
            self._envs,
            self._policy,
            self._episodes,
            self.plan.limit,
            seeds=lambda first: [self._seed + first + n for n in range(self.plan.copies)],
        )
        assert played is not None
        returns = np.array(played.returns)
        return {
            "train_steps": weights.train_step,
            "episodes": len(returns),
            "mean_return": float(returns.mean()),
            "std_return": played.deviation,
            "interval": _interval(returns),
            "mean_length": float(np.mean(played.lengths)),
            "cut_episodes": played.cut,
            "cut_at": self.plan.limit.steps if played.cut else None,
            "failed_episodes": played.failed,
            "info": played.info_means(self._settings.info_keys),
            "seed": self._seed,
            "returns": played.returns,
        }

    def close(self) -> None:
        self._envs.close()


def _interval(returns: np.ndarray) -> list[float] | None:
    """95%, of the mean. A bootstrap, since returns are often far from normal."""
    if len(returns) < 2:
        return None
    random = np.random.default_rng(0)
    means = [random.choice(returns, len(returns)).mean() for _ in range(_RESAMPLES)]
    return np.percentile(means, [2.5, 97.5]).tolist()


def as_text(score: dict[str, Any]) -> str:
    largest = max(map(abs, score["returns"]))
    digits = min(6, max(1, 2 - math.floor(math.log10(largest)))) if largest else 1

    def show(number: float) -> str:
        return f"{number:,.{digits}f}"

    text = f"update {score['train_steps']:,}: mean return {show(score['mean_return'])}"
    if score["interval"] is None:
        text += " in 1 episode"
    else:
        low, high = map(show, score["interval"])
        text += (
            f" over {score['episodes']} episodes (95% interval {low} to {high}; deviation "
            f"{show(score['std_return'])}; from {show(min(score['returns']))} to "
            f"{show(max(score['returns']))})"
        )
    text += "".join(f", {key} {mean:.4g}" for key, mean in score["info"].items())
    if score["cut_episodes"]:
        text += (
            f". {score['cut_episodes']} had not ended after {score['cut_at']:,} steps, and were "
            "cut off there; eval.max_episode_steps sets that"
        )
    if score["failed_episodes"]:
        text += (
            f". The environment broke off {score['failed_episodes']} others, which were played "
            "again; that favours short episodes"
        )
    return text
