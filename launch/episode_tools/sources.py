"""What an import needs of a dataset in another format."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from common.spaces import Spaces


class Ambiguous(ValueError):
    """A log can be read in two ways. The message names the flag that decides it."""


@dataclasses.dataclass(frozen=True)
class Conventions:
    """How a log was saved, as far as the user says. The data must show whatever is None."""

    num_envs: int | None = None
    time_axis: int | None = None
    autoreset: str | None = None
    max_episode_steps: int | None = None  # 0 for no limit.
    at_limit: str | None = None
    repeated_flags: str | None = None
    actions: str | None = None
    env_limit: int | None = None  # That of --env, which the log may not have kept to.


class Played(NamedTuple):
    """An episode in the environment's own terms, unchecked."""

    origin: tuple  # Where it is in which data. Earlier releases made an episode's id of this.
    place: str  # Where it is in its source, for a message.
    lane: int  # Which copy of the environment played it.
    observation: Any  # Nested as its space is. Each leaf has one more row than the actions.
    action: Any
    reward: np.ndarray
    terminated: bool
    mask: np.ndarray | None = None  # If it was saved apart from the observation.


class Source(Protocol):
    """Its `str` is its path, and so does each of its errors begin."""

    env: str

    def spaces(self) -> Spaces: ...

    def episodes(self) -> Iterator[Played]:
        """One lane after another, each in the order in which it was played."""

    def false_origins(self) -> Iterable[tuple]:
        """Where an earlier release may have begun an episode, and none begins."""
