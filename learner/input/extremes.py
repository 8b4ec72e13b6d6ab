"""Keeps rare, absurdly large observations and rewards in replay away from the networks."""

import logging
from collections.abc import Container, Sequence

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import Trajectory

from common.process.clocks import Every
from common.specs.rows import EXTREME
from common.specs.step_types import LAST

_log = logging.getLogger(__name__)

# How many times its element's usual size a value may be, if nothing brings it to unit size.
_OBSERVATION_RATIO, _REWARD_RATIO = 1e5, 1e9
_RARE = 0.05
_NOTICE_SECONDS = 600.0


class Extremes:
    def __init__(self, row: Trajectory, *, standardized: Container[int], any_rewards: bool) -> None:
        """It lets through the `standardized` leaves, and rewards if the agent takes any size."""
        numbers = tf.nest.pack_sequence_as(row, range(len(specs := tf.nest.flatten(row))))
        ratios = {
            column: EXTREME if leaf in standardized else _OBSERVATION_RATIO
            for leaf, column in enumerate(tf.nest.flatten(numbers.observation))
        }
        ratios[numbers.reward] = EXTREME if any_rewards else _REWARD_RATIO
        self._ratios = {key: ratio for key, ratio in ratios.items() if specs[key].dtype.is_floating}
        self._step_type, self._reward = numbers.step_type, numbers.reward
        self._notice = Every(_NOTICE_SECONDS, at_once=True)

    def left_out(self, items: Sequence[tf.Tensor]) -> Sequence[tf.Tensor]:
        """The same `[items, time, ...]` columns, with each episode cut short before such a row."""
        for index, ratio in self._ratios.items():
            values = np.asarray(items[index])
            if not (values.max() < ratio and values.min() > -ratio):
                items = self._mended(items, index, values, ratio)
        return items

    def _mended(
        self, items: Sequence[tf.Tensor], index: int, values: np.ndarray, ratio: float
    ) -> Sequence[tf.Tensor]:
        step_type = np.array(items[self._step_type])
        sizes = np.abs(values.reshape(step_type.size, -1))
        wild = ~(sizes < EXTREME)
        logs = np.log(np.where(wild, 1, np.maximum(sizes, 1)), dtype=np.float64)
        # Zeros say nothing of the size of a value that is rare.
        usual = np.exp(logs.sum(axis=0) / np.maximum(np.count_nonzero(sizes, axis=0), 1))
        large = sizes > ratio * usual
        wild |= large & (large.mean(axis=0) < _RARE)
        if not wild.any():
            return items
        if self._notice.due():
            _log.warning(
                "The environment gave %s of %.3g, far beyond its usual ones. Such steps are left "
                "out of training. If they matter, clip or scale them in the environment.",
                "a reward" if index == self._reward else "an observation",
                sizes[wild].max(),
            )
        rows = wild.any(axis=1).reshape(step_type.shape)
        rows[:, :-1] |= rows[:, 1:]  # The step before it would bootstrap from it.
        step_type[rows] = LAST
        mended = list(items)
        mended[self._step_type] = tf.constant(step_type)
        mended[index] = tf.constant(
            np.where(wild.reshape(values.shape), 0, values), items[index].dtype
        )
        return mended
