"""Gymnasium's environments: finding one by id, making it, and describing its spaces."""

import dataclasses
import traceback
import warnings
from typing import Any

import gymnasium
import numpy as np

from common import limits, spaces
from common.config import Env
from common.errors import UsageError, suggest


@dataclasses.dataclass(frozen=True)
class Probe:
    """What one look at an environment tells."""

    spaces: spaces.Spaces
    reward_threshold: float | None


def registered_id(name: str) -> str:
    """The registered id that `name` means. Letter case is forgiven where only one id fits."""
    if name in gymnasium.registry:
        return name
    same = [known for known in gymnasium.registry if known.casefold() == name.casefold()]
    if len(same) == 1:
        return same[0]
    unversioned = name.casefold().rsplit("-v", 1)[0]
    versions = [
        each for each in gymnasium.registry if each.casefold().startswith(f"{unversioned}-v")
    ]
    advice = f"Did you mean {versions[-1]}?" if versions else suggest(name, gymnasium.registry)
    if not advice.startswith("Did"):
        advice = "`gymnasium.pprint_registry()` lists the known ones."
    raise UsageError(
        f"Unknown environment {name[:100]!r}. {advice} "
        "For one of your own, pass the file that registers it to --imports."
    )


def make(settings: Env) -> gymnasium.Env:
    # The id may come from the server. An exact key of the registry can never cause an import.
    spec = gymnasium.registry[registered_id(settings.id)]
    return gymnasium.make(spec, **{"disable_env_checker": True, **settings.kwargs})


def probe(settings: Env) -> Probe:
    """Makes the environment once, without stepping it."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            env = make(settings)
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        raise UsageError(f"{settings.id} needs a package that is missing: {error}") from None
    except Exception as error:
        if not settings.kwargs:
            raise
        cause = traceback.format_exception_only(error)[-1].split(" was raised from")[0].strip()
        raise UsageError(f"{settings.id} does not take these env.kwargs. {cause}") from None
    try:
        threshold = env.spec.reward_threshold if env.spec else None
        return Probe(describe(env), None if threshold is None else float(threshold))
    finally:
        env.close()


def describe(env: gymnasium.Env) -> spaces.Spaces:
    return spaces.Spaces(
        _describe(env.observation_space, "observation"), _describe(env.action_space, "action")
    )


def _describe(space: Any, role: str) -> spaces.Space:
    kind, discrete = type(space).__name__, isinstance(space, gymnasium.spaces.Discrete)
    if not (discrete or isinstance(space, gymnasium.spaces.Box)):
        wrapper = "gymnasium.wrappers.FlattenObservation" if role == "observation" else "a wrapper"
        raise UsageError(
            f"The {role} space is a {kind}, and Chorus takes Box and Discrete spaces. "
            f"Convert it with {wrapper}."
        )
    size = int(space.n if discrete else space.low.size)
    if not 0 < size <= limits.SPACE_ELEMENTS or len(space.shape or ()) > limits.SPACE_RANK:
        raise UsageError(
            f"The {role} space is a {kind} of {size} elements, shape {space.shape}. The limits are "
            f"1 to {limits.SPACE_ELEMENTS} elements and {limits.SPACE_RANK} axes. Reshape it."
        )
    if discrete:
        return spaces.Discrete(size, int(space.start))
    box = spaces.Box(tuple(map(int, space.shape)), space.low.dtype.name)
    if role == "observation":
        return box
    # Simulators often spell "no bound" as the largest float32, whose range overflows.
    if space.low.dtype.kind != "f" or not np.all(np.abs([space.low, space.high]) < 1e38):
        raise UsageError(
            f"The action space {space} must hold floats within finite bounds. Give it such bounds."
        )
    low, high = (tuple(side.ravel().tolist()) for side in (space.low, space.high))
    return spaces.Box(box.shape, box.dtype, low, high)
