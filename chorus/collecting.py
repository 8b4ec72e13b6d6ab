"""`chorus collect` as a function."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from chorus import arguments, playing


@dataclasses.dataclass(frozen=True)
class Collection:
    """What was added to an archive. `collect` returns it.

    Attributes:
        uri: The archive, as `dataset.uri` takes it.
        episodes: How many were new to it.
        steps: The steps of those.
        mean_return: Their mean return, or None if none were new.
    """

    uri: str
    episodes: int
    steps: int
    mean_return: float | None


def collect(
    env: str | Callable[..., Any] | None,
    policy: playing.Source,
    *,
    output: str | os.PathLike,
    episodes: int = 100,
    seed: int = 2_000_000,
    settings: Mapping[str, Any] | None = None,
    imports: Sequence[str | os.PathLike] = (),
    env_python: str | os.PathLike | None = None,
) -> Collection:
    """Records seeded episodes of a rule, or of a run's greedy policy, in an archive.

    The same call again adds only the episodes that are missing. Another `seed` adds new ones.

    Args:
        env: An id, or a class or function. For a run that has its own, it may be None.
        policy: A function as `register_rule` takes it, a rule's name, `"random"`, or a run's
            folder.
        output: The archive: a folder, or an `s3://`, `gs://` or `bigtable://` address.
        episodes: How many to play.
        seed: Episode i is reset with this plus i.
        settings: Those of a rule's environment, such as `{"env.kwargs.size": 8}`. A run keeps its
            own, apart from `eval.max_episode_steps`.
        imports: Files or modules to import first, which may register things.
        env_python: Another Python, or its virtual environment, to run the environments in.
    """
    players = playing.Players()
    words = ["collect", *players.add_only(policy, env, None)]
    words += arguments.named(output=output, episodes=episodes, seed=seed)
    added = players.play(words, env, settings, imports, env_python)
    mean = added["return"] and added["return"]["mean"]
    return Collection(os.fspath(output), added["episodes"], added["steps"], mean)
