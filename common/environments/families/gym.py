"""`gym:ID`: whatever is in the old gym's registry."""

from collections.abc import Collection, Mapping
from typing import Any

from common.environments import adapters
from common.environments.families import Family
from common.portable import registries


def make(name: str, kwargs: Mapping[str, Any], rendered: bool) -> adapters.FromGym:
    return adapters.FromGym(registries.specs("gym")[name].make(**kwargs))


def parameters(name: str) -> Collection[str]:
    return registries.parameters(registries.specs("gym")[name].entry_point)


FAMILY = Family(registries.resolve_old, make, parameters=parameters, users_own=True)
