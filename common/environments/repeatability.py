"""Plays the same seeded steps again, to learn what an environment shares or carries over."""

import contextlib
import hashlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np

from common.environments import observations
from common.environments.wrappers import with_mask, with_separate_generators
from common.spaces import Spaces
from common.specs import actions

_REMEMBERED_STEPS = 5

Trace = list[tuple]  # The observations, the rewards and the ends of some steps.


def random_action(described: Spaces, observation: Any, info: Any, random: Any) -> Any:
    """One that the mask allows, if there is a mask."""
    stored = None
    if described.mask is not None:
        store = observations.Observations(described)
        store.store(arrays := store.blank(1), 0, observation, info)
        stored = store.nest(arrays)
    return actions.in_own_form(described, actions.sample(described, stored, 1, random))[0]


def is_disturbed(env: gymnasium.Env, other: gymnasium.Env, described: Spaces, steps: int) -> bool:
    """Whether stepping `other` changes what `env` does, by more than using up random numbers."""

    def both() -> tuple[Trace, Trace]:
        return _trace(env, described, steps), _trace(env, described, steps, other)

    alone, beside = both()
    if alone == beside:
        return False
    env, other = with_separate_generators(env), with_separate_generators(other)
    alone, beside = both()
    # Noise that no seed reaches differs each time, where a disturbance comes again.
    return alone != beside and any(
        a == a_again and b == b_again and a != b
        for a, b, a_again, b_again in zip(alone, beside, *both(), strict=True)
    )


def wrapper_remembers(
    env: gymnasium.Env, make: Callable[[], gymnasium.Env], described: Spaces
) -> bool:
    """Whether a wrapper shows the same start in another way once it has seen some steps.

    One that goes through scenarios, or makes the task harder, changes the start itself.
    """

    def first(each: Any) -> bytes:
        return _digest(with_separate_generators(each).reset(seed=0)[0])

    def starts_after(steps: int) -> tuple[bytes, bytes]:
        with contextlib.closing(make()) as copy:
            seeded = with_separate_generators(copy)
            played = _play(with_mask(seeded) if described.mask_in_info else seeded, described, 0)
            for *_, over in itertools.islice(played, 1 + steps):
                if over:
                    break
            return first(copy), first(copy.unwrapped)

    if _digest(env.reset(seed=0)[0]) == _digest(env.reset(seed=0)[0]) or first(env) == first(env):
        return False
    (shown, start), (shown_later, start_later) = starts_after(0), starts_after(_REMEMBERED_STEPS)
    # If a second copy differs from the first, the wrapper only adds noise.
    return shown != shown_later and start == start_later and starts_after(0)[0] == shown


def _trace(env: gymnasium.Env, described: Spaces, steps: int, other: Any = None) -> Trace:
    rows: list[tuple] = []
    neighbour = itertools.repeat(None) if other is None else _play(other, described, 1000)
    try:
        for row in itertools.islice(_play(env, described, 0), steps):
            rows.append(row)
            next(neighbour)
    except Exception as error:
        rows.append((type(error),) * 3)
    return list(zip(*rows, strict=True))


def _play(env: gymnasium.Env, described: Spaces, first_seed: int) -> Iterator[tuple]:
    random = np.random.default_rng(first_seed)
    for seed in itertools.count(first_seed):
        (observation, info), over = env.reset(seed=seed), False
        yield _digest(observation), None, None
        while not over:
            action = random_action(described, observation, info, random)
            observation, reward, terminated, truncated, info = env.step(action)
            yield _digest(observation), _digest(reward), (over := bool(terminated or truncated))


def _is_ragged(value: Any) -> bool:
    return isinstance(value, list) and not all(map(np.isscalar, value))


def _digest(value: Any) -> bytes:
    if isinstance(value, dict | tuple) or _is_ragged(value):
        return b"".join(map(_digest, value.values() if isinstance(value, dict) else value))
    array = np.asarray(value)
    return hashlib.sha1(repr(value).encode() if array.dtype == object else array.tobytes()).digest()
