"""The random generators that belong to a process: Python's, NumPy's, PyTorch's and the user's.

A fork copies them, so each process that steps environments seeds them anew.
"""

import contextlib
import gc
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..base import seeds

# They belong to the process, and so does this state.
_users: list[Any] = []
_seed: int | None = None


@contextlib.contextmanager
def noted() -> Iterator[None]:
    """For importing the user's code. Each generator that it makes is seeded with the others."""
    before = _alive()
    yield
    known = len(_users)
    _users.extend(each for key, each in _alive().items() if key not in before)
    if _seed is not None:
        _seed_users(_seed, known)


def seed(value: int) -> None:
    global _seed
    _seed = value
    random.seed(value)
    np.random.seed(value % 2**32)
    _seed_users(value)


def last_seed() -> int | None:
    return _seed


def states() -> list[Any]:
    return [random.getstate(), np.random.get_state(), *map(_state, _users)]


def restore(saved: list[Any]) -> None:
    random.setstate(saved[0])
    np.random.set_state(saved[1])
    for each, state in zip(_users, saved[2:], strict=False):
        if isinstance(each, random.Random):
            each.setstate(state)
        elif isinstance(each, np.random.BitGenerator):
            each.state = state
        else:
            each.set_state(state)


def _state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    return (
        generator.state if isinstance(generator, np.random.BitGenerator) else generator.get_state()
    )


def _seed_users(value: int, first: int = 0) -> None:
    for index, each in enumerate(_users[first:], first):
        derived = seeds.derive(value, "generator", index)
        if isinstance(each, random.Random):
            each.seed(derived)
        elif isinstance(each, np.random.BitGenerator):
            each.state = type(each)(derived).state
        else:
            each.manual_seed(derived)


def _alive() -> dict[int, Any]:
    """A NumPy `Generator` or `RandomState` keeps its state in a `BitGenerator`."""
    kinds = {random.Random, *np.random.BitGenerator.__subclasses__()}
    alive = [each for each in gc.get_objects() if type(each) in kinds]
    if "torch" in sys.modules:
        alive.append(sys.modules["torch"].default_generator)
    return {id(each): each for each in alive}
