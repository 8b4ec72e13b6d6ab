"""Finds the algorithms' folders, and names the default algorithm and recipe for a task."""

import dataclasses
import functools
import importlib
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

from common import algorithms
from common.algorithms.declaration import Algorithm, AlgorithmSettings, Task
from common.algorithms.shared import options, usual_defaults
from common.base import registry
from common.base.errors import UsageError, suggest
from common.settings import flattened
from common.spaces import Box, Discrete, MultiDiscrete, Spaces

CLASSIC = "classic"  # An algorithm that has several recipes has this one.


@dataclasses.dataclass(frozen=True)
class RegisteredSettings(AlgorithmSettings):
    critic_hidden_sizes: tuple[int, ...] = options.critic_hidden_sizes()


@functools.cache
def built_in() -> tuple[Algorithm, ...]:
    """One for each recipe."""
    folders = pkgutil.iter_modules(algorithms.__path__, f"{algorithms.__name__}.")
    return tuple(
        dataclasses.replace(
            importlib.import_module(f"{folder.name}.config").ALGORITHM,
            agent_module=f"{folder.name}.agent",
        )
        for folder in folders
        if folder.ispkg and not folder.name.endswith(".shared")
    )


def register(name: str, build: Callable[..., Any], defaults: Mapping[str, Any]) -> None:
    """Adds a user's TF-Agents agent. Its `defaults` are by section."""
    registry.algorithms[name] = Algorithm(
        name,
        RegisteredSettings,
        (Discrete, MultiDiscrete, Box),
        usual_defaults.by_kind,
        flattened(defaults),
        build=build,
        agent_module=f"{algorithms.__name__}.registered",
    )


def names() -> list[str]:
    return list(dict.fromkeys([*(each.name for each in built_in()), *registry.algorithms]))


def recipes(name: str) -> dict[str, Algorithm]:
    """An algorithm that has only one has it under the empty name."""
    if (key := name.strip().casefold()) in registry.algorithms:
        return {"": registry.algorithms[key]}
    if key not in names():
        advice = suggest(name, names())
        raise UsageError(f"Unknown algorithm {name[:100]!r}. {advice} {registry.HINT}")
    return {each.recipe: each for each in built_in() if each.name == key}


def settings_by_recipe(name: str) -> dict[str, type[AlgorithmSettings]]:
    """The --imports may not have run yet. An agent that they register has the general settings."""
    if name.strip().casefold() not in names():
        return {"": RegisteredSettings}
    return {recipe: each.settings for recipe, each in recipes(name).items()}


def of(settings: AlgorithmSettings) -> Algorithm:
    return recipes(settings.name)[settings.recipe]


def default_name(spaces: Spaces, *, offline: bool) -> str:
    if offline:
        return "awr" if spaces.picks_items else "crr"
    if spaces.agents:  # Old experience misleads once the other agents have changed their ways.
        return "ppo"
    if spaces.picks_items:  # Their order is far easier to learn than the value of each.
        return "ppo"
    if spaces.critic_paths and not isinstance(spaces.action, Box):  # dqn acts by its values.
        return "ppo"
    return {Discrete: "dqn", Box: "sac"}.get(type(spaces.action), "ppo")


def default_recipe(name: str, task: Task) -> Algorithm:
    preferred = ["quantile"] * task.atari + ["normalized"] * (not task.large_images)
    available = recipes(name)
    order = [CLASSIC, ""] if task.offline else [*preferred, CLASSIC, ""]
    return next(available[recipe] for recipe in order if recipe in available)


def check_fits(algorithm: Algorithm, spaces: Spaces) -> None:
    other = f"--algorithm={default_name(spaces, offline=algorithm.needs_dataset)}"
    if not isinstance(spaces.action, algorithm.action_spaces):
        raise UsageError(f"{algorithm.name} cannot act in {spaces.own_action}. Use {other}.")
    if spaces.picks_items and not (algorithm.picks_items or algorithm.registered):
        raise UsageError(f"{algorithm.name} cannot pick one of a set's items. Use {other}.")
    if spaces.critic_paths and not algorithm.has_critic:
        other = "sac or ppo with an environment" if algorithm.needs_dataset else other
        raise UsageError(
            f"{algorithm.name} has no critic that could see more than its policy does. Use "
            f"{other}, or unset env.critic_keys."
        )
