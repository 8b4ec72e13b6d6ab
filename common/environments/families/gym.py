"""`gym:ID`: whatever is in the old gym's registry."""

from collections.abc import Mapping
from typing import Any

from common import logs
from common.environments import adapters
from common.environments.families import Family
from common.errors import UsageError, suggest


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


FAMILY = Family(resolve, make, constructor=lambda name: _registry()[name].entry_point)
