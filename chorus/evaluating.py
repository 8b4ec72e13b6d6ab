"""`chorus eval` as a function."""

import dataclasses
import json
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from chorus import arguments, namespace, packing, running
from common.assembly import command_line
from common.base.errors import UsageError
from common.config import env_ids
from common.portable import registrations
from launch.results import stored_run

# By run folder: the code and the data that this process last trained it with, as they were then.
trained_with: dict[str, registrations.Registrations] = {}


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
        train_steps: The updates that the policy had been trained for.
    """

    mean_return: float
    returns: list[float]
    std_return: float | None
    interval: list[float] | None
    mean_length: float
    info: dict[str, float]
    cut_episodes: int
    failed_episodes: int
    train_steps: int


def evaluate(
    path: str | os.PathLike,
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
    """Scores a run's greedy policy on seeded episodes, in its own environment or a changed one.

    A run that was trained from a function needs that function. This process remembers it as it
    was then. A later one gives it as `env`, or names the run's `registered.pickle` in `imports`.

    Args:
        path: The run's folder.
        env: An id, or a class or function, in place of the run's. It must have the same spaces.
        policy: `"best"`, `"latest"` or a train step. By default the best, if any was scored.
        episodes: How many to play.
        seed: Episode i is reset with this plus i, so two policies meet the same episodes.
        settings: Changes to the environment, such as `{"env.kwargs.gravity": 12.0}`.
        imports: Files or modules to import first, which may register things.
        env_python: Another Python, or its virtual environment, to run the environments in.
        video: A `.gif` or `.mp4` file to film the first episode in.
    """
    if not isinstance(path, str | os.PathLike):
        raise UsageError(
            f"evaluate takes a run's folder, such as result.root_dir, not {path!r:.80}."
        )
    (env, function), given = arguments.environment(env), arguments.read_settings(settings)
    files, held = arguments.split_imports(imports)
    target = env or _stored_id(path)
    # Every lambda has the same id, so only the run's own or the one that is given may have it.
    named = {
        name: call
        for name, call in packing.registered_environments().items()
        if not name.startswith(env_ids.FUNCTION_PREFIX)
    }
    now, then = packing.registered(target, named), trained_with.get(os.path.realpath(path))
    saved = [*filter(None, [then]), *held]
    packed = registrations.joined(
        [
            *([*saved, now] if env else [now, *saved]),
            packing.for_call(target, function, given.objects),
        ]
    )
    words = ["eval", "--json", *(f"--set={each}" for each in given.assignments)]
    words += arguments.named(root_dir=path, env=env, policy=policy, episodes=episodes, seed=seed)
    words += arguments.named(env_python=env_python, video=video)

    def show(line: str) -> None:
        if not line.startswith("Error: "):
            print(line, end="", file=sys.stderr, flush=True)

    with tempfile.TemporaryDirectory(prefix="chorus-") as name:
        words.append(arguments.imports_flag(files, packed, Path(name)))
        command = running.Command(words, Path(name), show)
        command.finish()
        score = json.loads(command.results.new()[-1])
    return Evaluation(**{field.name: score[field.name] for field in dataclasses.fields(Evaluation)})


def _stored_id(path: str | os.PathLike) -> str:
    with namespace.ours(), stored_run.opened(command_line.run_folder(str(path))) as stored:
        return stored.experiment().config.env.id
