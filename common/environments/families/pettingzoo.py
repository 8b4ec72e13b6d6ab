"""Whatever is in PettingZoo's registry."""

from collections.abc import Mapping
from typing import Any

from common.environments import adapters
from common.environments.families import Family
from common.portable import games, registries


def make(name: str, kwargs: Mapping[str, Any], rendered: bool) -> adapters.Game:
    return games.from_registry(name, kwargs, rendered, adapters.Game)


FAMILY = Family(registries.resolve_game, make, "pettingzoo", ("pettingzoo",), users_own=True)
