"""Holds a search's ranges against the settings, so that a wrong one costs no trial."""

import dataclasses
import itertools
import typing
from collections.abc import Callable, Sequence

from common import config as configs
from common.base.errors import UsageError
from common.config import Config
from launch.sweeps.search.space import Interval, Range, Space

Resolve = Callable[[Sequence[str]], Config]  # The starting config, changed by assignments.

_NAME, _KWARGS = "algorithm.name", "env.kwargs."
_SCORING = "changes how a trial is scored, so the scores could not be compared"
_KEEPING = "changes only what a run stores, and not what it learns"
_REFUSED = {  # By key or section.
    "seed": "is no setting to tune: a lucky seed says nothing of the next",
    "algorithm.eval_epsilon": _SCORING,
    "eval": _SCORING,
    "stop": "changes the budget, which must be the same for every trial",
    **dict.fromkeys(["env", "dataset"], "is part of the task, which every trial must share"),
    **dict.fromkeys(["format", "checkpoint", "publish", "metrics", "archive"], _KEEPING),
}


def checked(space: Space, resolve: Resolve) -> tuple[Space, list[Config]]:
    """The space with its intervals typed as their settings are, and the configs at its extremes."""
    start, typed = resolve([]), {}
    extremes: list[Config] = []
    names = [[assignment] for assignment in algorithms(space)] or [[]]
    for key, each in space.items():
        _check_key(key, start, resolve, each.extremes[0])
        groups = [
            [_at([*name, f"{key}={value}"], start, resolve) for value in each.extremes]
            for name in ([[]] if key == _NAME else names)
        ]
        if not any(configs.differences(group[0], other) for group in groups for other in group):
            raise UsageError(
                f"--search {key}: its values all come to the same config, as "
                f"{groups[0][0].algorithm.name} is set up here. Leave it out."
            )
        typed[key] = _typed(key, each, groups[0][0])
        extremes += itertools.chain(*groups)
    return typed, extremes


def algorithms(space: Space) -> list[str]:
    """An assignment for each algorithm, if the search chooses between them."""
    return [f"{_NAME}={name}" for name in space[_NAME].extremes] if _NAME in space else []


def _check_key(key: str, start: Config, resolve: Resolve, value: str) -> None:
    if key.startswith(_KWARGS):
        if (name := key.removeprefix(_KWARGS)) not in start.eval.env_kwargs:
            raise UsageError(
                f"--search {key} would change the environment that scores each trial, so the "
                "scores could not be compared. Give evaluations one value of it, with "
                f"--set eval.env_kwargs.{name}=VALUE."
            )
    elif why := _REFUSED.get(key) or _REFUSED.get(key.partition(".")[0]):
        if "." in key and ".".join(key.split(".")[:2]) not in start.values():
            resolve([f"{key}={value}"])  # It names the setting that was probably meant.
        advice = "Use --seeds" if key == "seed" else "Give it one value with --set, or use --grid"
        raise UsageError(f"--search {key} {why}. {advice}.")
    elif key in configs.SECTIONS:
        raise UsageError(
            f"--search takes one setting at a time, and {key} is a whole section of them."
        )


def _at(assignments: Sequence[str], start: Config, resolve: Resolve) -> Config:
    try:
        config = resolve(assignments)
        for key in configs.differences(start, config):
            if key.startswith(("eval.", "stop.", "algorithm.eval_epsilon")):
                raise UsageError(f"{key} has another default. Give all trials one with --set.")
    except UsageError as error:
        raise UsageError(f"With --search {' and '.join(assignments)}: {error}") from None
    return config


def _typed(key: str, each: Range, config: Config) -> Range:
    """So 0..1 is every discount between the two, and 1e3..1e5 is whole numbers of steps."""
    if not isinstance(each, Interval) or key.startswith(_KWARGS):
        return each
    section, _, name = key.partition(".")
    hint = typing.get_type_hints(type(getattr(config, section)))[name]
    return dataclasses.replace(each, whole=int in (hint, *typing.get_args(hint)))
