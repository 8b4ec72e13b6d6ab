"""Logged episodes as arrays, and their steps as points whose distances mean something."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from common import spaces
from common.archive.episode import Episode, Layout
from common.spaces import Box, Spaces

_MOST_FEATURES, _CODE_SIZE = 24, 8
_CHOICE_DISTANCE = 8.0  # In deviations, so that a step with the same choice is always nearer.
_WILD_RANGES, _LARGEST = 10.0, 1e30
_LEAST_UNIT = 1e-5  # A share of its range, for an action that the logs never vary.
_LEAST_INFLUENCE = 0.25  # What matters only in a way that is not linear must still count.


class Logs:
    """The episodes end to end. Each has a last row that holds only its final observation."""

    def __init__(self, episodes: Sequence[Episode], recorded: Spaces, taken: Spaces) -> None:
        """They were `recorded` in those spaces, and `observation` is as a policy has `taken` it."""

        def joined(name: str) -> np.ndarray:
            return np.concatenate([each.steps[name] for each in episodes])

        self._spaces, self.reward, self.discount = recorded, joined("reward"), joined("discount")
        self.lengths = np.array([each.rows - 1 for each in episodes])
        self.episode = np.repeat(np.arange(len(episodes)), self.lengths + 1)
        self.starts, self.steps = map(np.flatnonzero, (joined("is_first"), ~joined("is_last")))
        self.returns = np.bincount(self.episode, self.reward)
        self.terminated = joined("is_terminal")[self.starts + self.lengths]
        leaves = list(map(joined, Layout(recorded).observation_names))
        self.observation = _as_taken(leaves, taken)

        kinds = [leaf for _, leaf in spaces.leaves(recorded.observation)]
        states = _fewer(np.hstack(list(map(_features, kinds, leaves))))
        self.action = joined("action")
        values = self._values(self.action)[self.steps]
        self._origin, self._unit = values.mean(0), _deviation(values, _LEAST_UNIT * self._ranges())
        influence = self._influence(states, (values - self._origin) / self._unit)
        self._states = states * influence[: states.shape[1]]
        self._unit /= influence[states.shape[1] :]
        self.state_size = states.shape[1]

    def points(self, action: np.ndarray) -> np.ndarray:
        """`[rows, features]`, for an `action` in each row. The state's features come first."""
        parts = [self._states, (self._values(action) - self._origin) / self._unit]
        if (choices := self._spaces.choices) is not None:
            chosen = action.reshape(len(action), -1)[:, : len(choices.counts)]
            parts.append(_CHOICE_DISTANCE * _codes(chosen, choices.counts))
        return np.hstack(parts, dtype=np.float32)

    def _values(self, action: np.ndarray) -> np.ndarray:
        """The continuous part of each action."""
        parts = len(self._spaces.choices.counts) if self._spaces.choices else 0
        return action.reshape(len(action), -1)[:, parts:].astype(np.float64)

    def _ranges(self) -> np.ndarray:
        box = getattr(self._spaces.action, "box", self._spaces.action)
        return np.subtract(box.high, box.low) if isinstance(box, Box) else np.zeros(0)

    def _influence(self, states: np.ndarray, values: np.ndarray) -> np.ndarray:
        """How much each feature moves the reward and the next state, by a linear fit."""
        reward = _standardized(self.reward[self.steps, None])
        inputs, outputs = np.hstack([states[self.steps], values]), states[self.steps + 1]
        gram = inputs.T @ inputs + 0.01 * len(inputs) * np.eye(inputs.shape[1])
        slopes = np.linalg.solve(gram, inputs.T @ np.hstack([outputs, reward]))
        return np.clip(np.linalg.norm(slopes, axis=1), _LEAST_INFLUENCE, 1)


def _as_taken(leaves: list[np.ndarray], taken: Spaces) -> Any:
    """A mask that the logs lack comes first, and allows everything."""
    kinds = [leaf for _, leaf in spaces.leaves(taken.observation)]
    if len(kinds) > len(leaves):
        leaves = [np.ones((len(leaves[0]), *taken.mask.shape)), *leaves]
    typed = (
        each.astype(kind.stored_dtype, copy=False) for each, kind in zip(leaves, kinds, strict=True)
    )
    return spaces.pack(taken.observation, typed)


def _features(space: spaces.Leaf, values: np.ndarray) -> np.ndarray:
    rows = values.reshape(len(values), -1)
    if isinstance(space, Box):
        return _standardized(_tamed(rows))
    codes = _codes(rows, space.counts)
    return codes - codes.mean(0)


def _codes(chosen: np.ndarray, counts: Sequence[int]) -> np.ndarray:
    """A vector for each of `[rows, parts]` choices. Any two are about 1 apart, or a little more."""

    def table(count: int) -> np.ndarray:
        if count <= 2:
            return np.arange(count)[:, None]
        if count <= _CODE_SIZE:
            return np.eye(count)
        return np.random.default_rng(0).normal(0, _CODE_SIZE**-0.5, (count, _CODE_SIZE))

    return np.hstack([table(n)[chosen[:, part].astype(int)] for part, n in enumerate(counts)])


def _tamed(rows: np.ndarray) -> np.ndarray:
    """One glitch of a sensor would otherwise make all its other readings look alike."""
    rows = np.nan_to_num(rows)
    low, high = np.quantile(rows, [0.001, 0.999], axis=0).astype(np.float64)
    room = np.where(high > low, _WILD_RANGES * (high - low), _LARGEST)
    return np.clip(rows, low - room, high + room)


def _standardized(rows: np.ndarray) -> np.ndarray:
    rows = rows.astype(np.float64) - rows[0]  # A constant then has no deviation at all.
    return (rows - rows.mean(0)) / _deviation(rows)


def _deviation(rows: np.ndarray, least: Any = 0.0) -> np.ndarray:
    deviation = np.maximum(rows.std(0), least)
    return np.where(deviation > 0, deviation, 1.0)


def _fewer(features: np.ndarray) -> np.ndarray:
    """Their principal components, if there are too many to search among."""
    if features.shape[1] <= _MOST_FEATURES:
        return features
    return features @ np.linalg.eigh(features.T @ features)[1][:, -_MOST_FEATURES:]
