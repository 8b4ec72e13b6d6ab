"""One look at an environment before a run: its spaces, what it really returns, and its speed."""

import contextlib
import dataclasses
import logging
import statistics
import time
import traceback
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import msgspec
import numpy as np

from common import spaces
from common.base.errors import ChorusError, UsageError
from common.config.sections import Env
from common.environments import adapters, describe, factory, families, observations
from common.process import imports
from common.process.children import Child
from common.process.clocks import Wait
from common.spaces import MASK, Box, Spaces
from common.specs import actions

_log = logging.getLogger(__name__)

_RESET_ATTEMPTS = 3
_TIMED_STEPS, _TIMED_SECONDS = 20, 0.3
_LONGEST_STEPS_SECONDS = 10.0
LARGE_VALUE, _LARGE_BOUND, _NO_BOUND = 20.0, 50.0, 1e30


@dataclasses.dataclass(frozen=True)
class Probe:
    id: str
    spaces: Spaces
    reward_threshold: float | None
    large_values: bool  # Some observations are far from the size that networks like.
    defaults: Mapping[str, Mapping[str, Any]]  # Its family's.
    has_reset: bool = False
    step_seconds: float | None = None
    imports: Mapping[str, str] = dataclasses.field(default_factory=dict)  # Loaded late.


def probe(settings: Env, deadline_seconds: float, *, timed: bool = False) -> Probe:
    """Looks from a child, so that threads or contexts that it starts never reach our forks.

    Once the spaces are known, a crash or a hang only ends the look: that is the actors' business.
    """

    def report(pipe: Any) -> None:
        digests = imports.watching()
        for each in findings(settings, timed=timed):
            pipe.send(dataclasses.replace(each, imports=digests()))

    child, wait = Child("chorus-probe", report), Wait(f"{settings.id} to start", deadline_seconds)
    found: Probe | None = None
    try:
        while True:
            since = time.monotonic()
            while not child.pipe.poll(0.1):
                wait.tick()
                waited = time.monotonic() - since
                if found and found.has_reset and waited > _LONGEST_STEPS_SECONDS:
                    return dataclasses.replace(found, step_seconds=found.step_seconds or waited)
                if found and waited > (settings.step_timeout_seconds or np.inf):
                    return found
            found = child.pipe.recv()
    except EOFError:
        failure = child.failure()
        if found is None or isinstance(failure, UsageError):
            raise failure from None
        return found
    finally:
        child.stop(grace_seconds=0.5)


def findings(settings: Env, *, timed: bool = False) -> Iterator[Probe]:
    """What is known after making the environment, after a reset, and after a few steps."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        settings = dataclasses.replace(settings, id=families.exact_id(settings))
        families.warn_if_raw(settings)
        with contextlib.closing(make(settings)) as env:
            described = describe.describe(env)
            family, _ = families.find(settings)
            found = Probe(
                settings.id,
                describe.with_frames(described, env),
                _threshold(env),
                _large_bounds(env, described),
                family.defaults,
            )
            yield found
            first = _reset(env)
            if first is None:
                return
            found = _learn_from(dataclasses.replace(found, has_reset=True), *first)
            yield found
            if timed or _hides_things(env, found.spaces):
                yield _step(env, found, *first)


def make(settings: Env, *, rendered: bool = False) -> gymnasium.Env:
    """`factory.make`, with the usual slips explained."""
    try:
        return factory.make(settings, rendered=rendered)
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        raise UsageError(f"{settings.id} needs a package that is missing: {error}") from None
    except ChorusError:
        raise
    except Exception as error:
        if "Gym is incompatible" in str(error) or "must inherit from the gymnasium" in str(error):
            raise UsageError(
                f"{settings.id} is not a gymnasium.Env. "
                "Register it with chorus.register_environment."
            ) from None
        if not settings.kwargs and not settings.worker_index_kwarg:
            raise
        cause = traceback.format_exception_only(error)[-1].split(" was raised from")[0].strip()
        raise UsageError(f"{settings.id} does not take these env.kwargs. {cause}") from None


def _threshold(env: Any) -> float | None:
    spec = env.spec or getattr(getattr(env, "env", None), "spec", None)
    threshold = getattr(spec, "reward_threshold", None)
    return None if threshold is None else float(threshold)


def _large_bounds(env: gymnasium.Env, described: Spaces) -> bool:
    for path, leaf in spaces.leaves(described.observation):
        space: Any = env.observation_space
        for key in path:
            space = space[key]
        if isinstance(leaf, Box) and leaf.peak == 1:
            bounds = np.abs([space.low, space.high], dtype=np.float64)
            if ((bounds > _LARGE_BOUND) & (bounds < _NO_BOUND)).any():
                return True
    return False


def _reset(env: gymnasium.Env) -> tuple[Any, Any] | None:
    for seed in range(_RESET_ATTEMPTS):
        try:
            result = env.reset(seed=seed)
        except TypeError as error:
            if "unexpected keyword argument" in str(error):
                raise UsageError(
                    f"{error}. Give it the form reset(self, *, seed=None, options=None)."
                ) from None
        except Exception:
            continue
        else:
            if not (
                isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)
            ):
                raise UsageError("The environment's reset must return (observation, info).")
            return result
    return None


def _learn_from(found: Probe, observation: Any, info: Any) -> Probe:
    """Takes in one observation: a mask beside it, values beyond its types, and its scale."""
    described, large = found.spaces, found.large_values
    mask = observations.mask_in(info)
    if mask is not None and described.mask is None and not isinstance(described.action, Box):
        parts = {MASK: Box(mask.shape, mask.dtype.name), "observation": described.observation}
        described = describe.checked(spaces.Dict(parts), described.action, mask_in_info=True)
    inner = described.mask_in_info
    try:
        leaves = []
        for path, leaf in spaces.leaves(described.observation):
            if isinstance(leaf, Box) and path != (MASK,):
                value = observations.pick(
                    observation, path[inner:], describe.source(described, path)
                )
                large |= bool((np.abs(value, dtype=np.float64) > LARGE_VALUE * leaf.peak).any())
                if not observations.holds(leaf.dtype, value):
                    leaf = msgspec.structs.replace(leaf, loose=True)
            leaves.append(leaf)
        described = msgspec.structs.replace(
            described, observation=spaces.replace_leaves(described.observation, leaves)
        )
        store = observations.Observations(described)
        store.store(store.blank(1), 0, observation, info)
    except observations.NotInSpace as error:
        raise UsageError(f"{error} Correct the space, or what {found.id} returns.") from None
    return dataclasses.replace(found, spaces=described, large_values=large)


def _hides_things(env: gymnasium.Env, described: Spaces) -> bool:
    """Whether a reset tells too little: the old gym's has no info, and integers may be zeros."""
    boxes = [leaf for _, leaf in spaces.leaves(described.observation) if isinstance(leaf, Box)]
    whole = any(np.dtype(box.dtype).kind != "f" for box in boxes)
    return whole or isinstance(env.unwrapped, adapters.FromGym)


def _step(env: gymnasium.Env, found: Probe, observation: Any, info: Any) -> Probe:
    """The first step is not timed, since it may load or compile something."""
    seconds: list[float] = []
    random, masked = np.random.default_rng(0), found.spaces.mask_in_info
    while len(seconds) < 2 or (len(seconds) < _TIMED_STEPS and sum(seconds[1:]) < _TIMED_SECONDS):
        action = random_action(found.spaces, observation, info, random)
        began = time.perf_counter()
        try:
            observation, _, terminated, truncated, info = env.step(action)
        except ValueError as error:  # A wrapper may be the one that unpacks them.
            if "expected 5, got 4" not in str(error):
                raise
            raise UsageError(
                "The environment's step must return (observation, reward, terminated, truncated, "
                "info). For the old four values, subclass gym.Env and use gym.register."
            ) from None
        seconds.append(time.perf_counter() - began)
        found = _learn_from(found, observation, info)
        if terminated or truncated:
            observation, info = env.reset()
    if found.spaces.mask_in_info and not masked:
        _log.warning(
            "%s gives no %s at a reset, so an episode's first action may be any. To mask that "
            "too, put the mask in a Dict observation.",
            found.id,
            MASK,
        )
    return dataclasses.replace(found, step_seconds=statistics.median_low(seconds[1:]))


def random_action(described: Spaces, observation: Any, info: Any, random: Any) -> Any:
    store = observations.Observations(described)
    arrays = store.blank(1)
    store.store(arrays, 0, observation, info)
    chosen = actions.sample(described, store.nest(arrays), 1, random)
    return actions.one_by_one(described.action, chosen)[0]
