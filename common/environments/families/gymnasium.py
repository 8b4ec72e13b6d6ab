"""Whatever is in Gymnasium's registry, the user's own environments included."""

import dataclasses
import inspect
import sys
from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium.envs.registration import WrapperSpec

from common.base.errors import UsageError, suggest
from common.environments.families import Family

_POSITIONS_ONLY = "CartPoleNoVelocity-v1"  # It needs memory. Gymnasium has no such id.


class PositionsOnly(gymnasium.wrappers.TransformObservation):
    def __init__(self, env: Any) -> None:
        whole = env.observation_space
        space = gymnasium.spaces.Box(whole.low[::2], whole.high[::2])
        super().__init__(env, lambda observation: observation[::2], space)


def resolve(name: str) -> str:
    """Letter case is forgiven where only one id fits."""
    if _POSITIONS_ONLY not in gymnasium.registry:
        wrapper = WrapperSpec("PositionsOnly", f"{__name__}:PositionsOnly", {})
        gymnasium.registry[_POSITIONS_ONLY] = dataclasses.replace(
            gymnasium.spec("CartPole-v1"), id=_POSITIONS_ONLY, additional_wrappers=(wrapper,)
        )
    if name in gymnasium.registry:
        return name
    same = [known for known in gymnasium.registry if known.casefold() == name.casefold()]
    if len(same) == 1:
        return same[0]
    unversioned = name.casefold().rsplit("-v", 1)[0]
    versions = [
        each for each in gymnasium.registry if each.casefold().startswith(f"{unversioned}-v")
    ]
    if not versions and "gym" in sys.modules and name in sys.modules["gym"].envs.registry.env_specs:
        return f"gym:{name}"  # The user registered it with the old gym.
    advice = f"Did you mean {versions[-1]}?" if versions else suggest(name, gymnasium.registry)
    if not advice.startswith("Did"):
        advice = "`gymnasium.pprint_registry()` lists the known ones. Atari's are like ALE/Pong-v5."
    raise UsageError(
        f"Unknown environment {name[:100]!r}. {advice} "
        "For one of your own, pass the file that registers it to --imports."
    )


def constructor(name: str) -> Any:
    entry = gymnasium.registry[name].entry_point
    return gymnasium.envs.registration.load_env_creator(entry) if isinstance(entry, str) else entry


def make(name: str, kwargs: Mapping[str, Any], rendered: bool) -> gymnasium.Env:
    options = {"disable_env_checker": True, **kwargs}
    if rendered:
        parameters = inspect.signature(constructor(name)).parameters.values()
        if any(each.name == "render_mode" or each.kind == each.VAR_KEYWORD for each in parameters):
            options["render_mode"] = "rgb_array"
    # The id may come from the server. An exact key of the registry can never cause an import.
    return gymnasium.make(gymnasium.registry[name], **options)


FAMILY = Family(resolve, make, constructor=constructor, users_own=True)
STOCK = dataclasses.replace(FAMILY, users_own=False)  # For Gymnasium's own environments.
