"""`chorus compare` as a function."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from chorus import arguments, playing
from launch.results import comparing


@dataclasses.dataclass(frozen=True)
class Comparison:
    """How policies did on the same episodes. `compare` returns it, and `print` shows its tables.

    Attributes:
        verdict: Which of the others the highest one is better than, and where it cannot tell.
        policies: A dict for each, the highest first, with its `name`, `score`, `interval`, `info`
            and `returns`. Those have a row for each seed, and a column for each episode.
        differences: A dict for each pair, with `first`, `second`, `difference`, `interval` and a
            `verdict`, which is `"better"` or `"cannot tell"`.
        env: The id of the environment.
        episodes: How many each policy played.
        seed: That of the first episode.
    """

    verdict: str
    policies: list[dict[str, Any]] = dataclasses.field(repr=False)
    differences: list[dict[str, Any]] = dataclasses.field(repr=False)
    env: str
    episodes: int
    seed: int

    def __str__(self) -> str:
        return comparing.as_text(vars(self))


def compare(
    policies: Sequence[playing.Source] | Mapping[str, playing.Source],
    env: str | Callable[..., Any] | None = None,
    *,
    episodes: int = 100,
    seed: int = 1_000_000,
    policy: str | None = None,
    settings: Mapping[str, Any] | None = None,
    imports: Sequence[str | os.PathLike] = (),
    env_python: str | os.PathLike | None = None,
    output: str | os.PathLike | None = None,
) -> Comparison:
    """Plays runs, folders of seeds and rules on the same episodes, and says which is better.

    Args:
        policies: A list, or a dict by the names to show. Each is a run's folder, a folder with
            runs below it, a function as `register_rule` takes it, a rule's name, or `"random"`.
        env: An id, or a class or function. By default, the environment of the runs.
        episodes: How many each policy plays.
        seed: Episode i is reset with this plus i.
        policy: Each run's `"best"` or `"latest"`. By default the best, if any was scored.
        settings: Changes to the environment, such as `{"env.kwargs.gravity": 12.0}`.
        imports: Files or modules to import first, which may register things.
        env_python: Another Python, or its virtual environment, to run the environments in.
        output: A `.png`, `.svg` or `.pdf` file to draw the result in.
    """
    if isinstance(policies, Mapping):
        names, sources = list(map(str, policies)), list(policies.values())
    else:
        many = isinstance(policies, Iterable) and not isinstance(policies, str)
        names, sources = [], list(policies) if many else [policies]  # type: ignore[list-item]
    players = playing.Players()
    entries = list(map(players.add, sources))
    plain = [each.replace("()", "") for each in entries]
    names = names or (plain if len(set(plain)) == len(plain) else entries)
    words = ["compare", *(f"--name={name}" for name in names)]
    words += arguments.named(episodes=episodes, seed=seed, policy=policy, output=output or "")
    return Comparison(**players.play([*words, "--", *entries], env, settings, imports, env_python))
