"""`chorus eval` as a function."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from chorus import arguments, playing


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """A policy's score. `evaluate` returns it.

    Attributes:
        mean_return: The mean of `returns`.
        returns: Each episode's total reward.
        std_return: Their standard deviation, or None for one episode.
        interval: The ends of a 95% bootstrap interval for the mean, or None for one episode.
        mean_length: The mean number of steps in an episode.
        info: The mean over the episodes of each of `env.info_keys`.
        cut_episodes: How many did not end, and were scored on their steps so far.
        failed_episodes: How many others the environment broke off. They were played again.
        train_steps: The updates that the policy had been trained for, or None for a rule.
    """

    mean_return: float
    returns: list[float]
    std_return: float | None
    interval: list[float] | None
    mean_length: float
    info: dict[str, float]
    cut_episodes: int
    failed_episodes: int
    train_steps: int | None


def evaluate(
    path: playing.Source,
    env: str | Callable[..., Any] | None = None,
    *,
    policy: str | int | None = None,
    episodes: int = 20,
    seed: int = 1_000_000,
    settings: Mapping[str, Any] | None = None,
    imports: Sequence[str | os.PathLike] = (),
    env_python: str | os.PathLike | None = None,
    video: str | os.PathLike | None = None,
) -> Evaluation:
    """Scores a run's greedy policy, or a rule, on seeded episodes.

    A run that was trained from a function needs that function. This process remembers it as it
    was then. A later one gives it as `env`, or names the run's `registered.pickle` in `imports`.

    Args:
        path: The run's folder. Or a rule: a function as `register_rule` takes it, its name, or
            `"random"`.
        env: An id, or a class or function, for a rule, or in place of the run's own, whose spaces
            it must have.
        policy: `"best"`, `"latest"` or a train step. By default the best, if any was scored.
        episodes: How many to play.
        seed: Episode i is reset with this plus i, so two policies meet the same episodes.
        settings: Changes to the environment, such as `{"env.kwargs.gravity": 12.0}`.
        imports: Files or modules to import first, which may register things.
        env_python: Another Python, or its virtual environment, to run the environments in.
        video: A `.gif` or `.mp4` file to film the first episode in.
    """
    players = playing.Players()
    words = ["eval", *players.add_only(path, env, policy)]
    words += arguments.named(episodes=episodes, seed=seed, video=video)
    score = players.play(words, env, settings, imports, env_python)
    return Evaluation(**{field.name: score[field.name] for field in dataclasses.fields(Evaluation)})
