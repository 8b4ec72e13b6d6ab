"""`gym:ID`: whatever is in the old gym's registry."""

from collections.abc import Mapping
from typing import Any

import gymnasium

from common.base.errors import UsageError, suggest
from common.environments import adapters
from common.environments.families import Family
from common.process import logs


def _registry() -> Mapping[str, Any]:
    with logs.silenced_stderr():  # It announces that it is old.
        import gym
    return gym.envs.registry.env_specs


def resolve(name: str) -> str:
    if name not in list(_registry()):
        raise UsageError(
            f"Unknown gym environment {name[:100]!r}. {suggest(name, _registry())} "
            "For one of your own, pass the file that registers it to --imports."
        )
    return name


def make(name: str, kwargs: Mapping[str, Any], rendered: bool) -> adapters.FromGym:
    return adapters.FromGym(_registry()[name].make(**kwargs))


def constructor(name: str) -> Any:
    entry = _registry()[name].entry_point
    return gymnasium.envs.registration.load_env_creator(entry) if isinstance(entry, str) else entry


FAMILY = Family(resolve, make, constructor=constructor, users_own=True)
