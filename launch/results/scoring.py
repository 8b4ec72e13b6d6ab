"""Scores policies on seeded episodes, so that two policies meet the very same ones."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from actor import players, survey
from actor.episodes import play
from common.config.experiment import Experiment
from common.environments import factory
from common.wire.weights import Weights
from launch.results import estimates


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
        self._experiment = experiment
        self._player: Any = None

    def score(self, policy: players.Policy) -> dict[str, Any]:
        """Episode i is reset with the seed plus i. Call it again only with other weights."""
        if self._used and self.plan.in_order:  # Each policy begins with the first episode.
            self._envs.close()
            self._envs = self._make()
        self._used = True
        if self._player is None:
            self._player = players.make(self._experiment, policy, self.plan.copies, self._seed)
        else:
            self._player.load(policy)
        self._player.reseed(self._seed)
        played = play(
            self._envs,
            self._player,
            self._episodes,
            self.plan.limit,
            seeds=lambda first: [self._seed + first + n for n in range(self.plan.copies)],
        )
        assert played is not None
        returns = np.array(played.returns)
        return {
            "train_steps": policy.train_step if isinstance(policy, Weights) else None,
            "episodes": len(returns),
            "mean_return": float(returns.mean()),
            "std_return": played.deviation,
            "interval": estimates.of_returns(returns).interval(),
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


def as_text(score: dict[str, Any]) -> str:
    digits = estimates.digits(score["returns"])

    def show(number: float) -> str:
        return f"{number:,.{digits}f}"

    text = f"mean return {show(score['mean_return'])}"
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
    return ". ".join([text, *caveats(score)])


def caveats(score: dict[str, Any]) -> Iterator[str]:
    if score["cut_episodes"]:
        yield (
            f"{score['cut_episodes']} had not ended after {score['cut_at']:,} steps, and were "
            "cut off there; eval.max_episode_steps sets that"
        )
    if score["failed_episodes"]:
        yield (
            f"The environment broke off {score['failed_episodes']} others, which were played "
            "again; that favours short episodes"
        )
