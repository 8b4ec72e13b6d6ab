"""A network over time: the hidden layers, an LSTM if the settings ask for one, and a head."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import StepType, Trajectory

from common.base import seeds
from common.models import dense, networks
from common.models.normalizer import Normalizer
from common.spaces import Spaces
from common.specs.rows import STATE


class SequenceNetwork(tf.keras.layers.Layer):
    """Its state is `[batch, state_size]`: the LSTM's output, and then its cell.

    Keras's LSTM cannot reset within a sequence, and its cell would project each step's input
    apart. Here the torso's last layer does that for all steps at once.
    """

    def __init__(
        self,
        settings: Any,
        spaces: Spaces,
        normalizer: Normalizer | None,
        outputs: int,
        seed: int,
        name: str,
        head: Callable[[tf.Tensor], tf.Tensor] = lambda outputs: outputs,
        *,
        trained: bool = True,
        per_action: tuple[int, int] | None = None,
    ) -> None:
        super().__init__(name=name)
        size, self._head = settings.lstm_size, head
        self.state_size = 2 * size
        self.torso = networks.Network(
            settings,
            spaces,
            normalizer,
            4 * size or outputs,
            lambda x: x,
            seed,
            name,
            trained=trained,
            per_action=None if size else per_action,
        )
        if size:
            seeded = dense.initializers(np.random.default_rng(seeds.derive(seed, "lstm")))
            self.feedback = tf.keras.layers.Dense(
                4 * size, use_bias=False, dtype="float32", **seeded
            )
            self.last = tf.keras.layers.Dense(outputs, dtype="float32", **seeded)
            for part, layer in (("lstm", self.feedback), ("head", self.last)):
                with tf.name_scope(f"{name}/{part}"):
                    layer.build([None, size])
            # Or too little of an observation reaches the cell. Hidden layers may have it already.
            for layer in self.torso.dense[-1:] if self.torso.starts_from_he else self.torso.dense:
                layer.kernel.assign(dense.HE_GAIN * layer.kernel)

    @property
    def output_layer(self) -> tf.keras.layers.Dense:
        return self.last if self.state_size else self.torso.output_layer

    def step(self, observation: Any, state: Any) -> tuple[tf.Tensor, Any]:
        """`[batch, ...]` observations to `[batch, outputs]`, and the next state."""
        features, _ = self.torso(observation)
        if not self.state_size:
            return self._head(features), state
        output, cell = self._advance(features, *tf.split(state, 2, axis=1))
        return self._head(self.last(output)), tf.concat([output, cell], 1)

    def unroll(self, rows: Trajectory, burn_in: int = 0, *, training: bool = False) -> tf.Tensor:
        """`[batch, time, ...]` rows to `[batch, time - burn_in, outputs]`.

        It starts from the state that the actor stored, and so does each later episode: that is
        zeros, unless a long game was cut. The first `burn_in` rows only bring the state up to date,
        and get no gradient.
        """
        if not self.state_size:
            return over_time(self._head, self._features(rows, slice(burn_in, None), training))
        return self._outputs(self._states(rows, burn_in, training)[0])

    def refreshed(self, rows: Trajectory) -> tuple[tf.Tensor, Trajectory]:
        """`unroll`'s outputs, and the rows with the states that the present weights give them."""
        after, (goes_on, anew) = self._states(rows, 0, False), _resets(rows)
        before = tf.concat([rows.policy_info[STATE][:, :1], tf.concat(after, 2)[:, :-1]], 1)
        info = {**rows.policy_info, STATE: goes_on * before + anew}
        return self._outputs(after[0]), rows._replace(policy_info=info)

    def _outputs(self, lstm_outputs: tf.Tensor) -> tf.Tensor:
        return over_time(lambda output: self._head(self.last(output)), lstm_outputs)

    def _states(self, rows: Trajectory, burn_in: int, training: bool) -> list[tf.Tensor]:
        """The LSTM's output and cell after each row, as `[batch, time - burn_in, size]`."""
        goes_on, anew = _resets(rows)

        def advance(before: tuple, now: tuple) -> tuple[tf.Tensor, tf.Tensor]:
            features, kept, (output, cell) = now[0], now[1], tf.split(now[2], 2, axis=1)
            return self._advance(features, kept * before[0] + output, kept * before[1] + cell)

        def scan(times: slice, state: Any, training: bool) -> tuple[tf.Tensor, tf.Tensor]:
            inputs = self._features(rows, times, training), goes_on[:, times], anew[:, times]
            return tf.scan(advance, tuple(map(_swap_axes, inputs)), tuple(state))

        state = tf.split(rows.policy_info[STATE][:, 0], 2, axis=1)
        if burn_in:
            state = [tf.stop_gradient(each[-1]) for each in scan(slice(burn_in), state, False)]
        return [_swap_axes(each) for each in scan(slice(burn_in, None), state, training)]

    def _features(self, rows: Trajectory, times: slice, training: bool) -> tf.Tensor:
        observation = tf.nest.map_structure(lambda part: part[:, times], rows.observation)
        return over_time(lambda each: self.torso(each, training=training)[0], observation)

    def _advance(
        self, inputs: tf.Tensor, output: tf.Tensor, cell: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        write, keep, new, read = tf.split(inputs + self.feedback(output), 4, axis=1)
        cell = tf.sigmoid(keep + 1) * cell + tf.sigmoid(write) * tf.tanh(new)  # It starts keeping.
        return tf.sigmoid(read) * tf.tanh(cell), cell


def _resets(rows: Trajectory) -> tuple[tf.Tensor, tf.Tensor]:
    """1 where a row goes on from the state before it, and the stored state where it does not."""
    # Not by a row's own type: an episode that fails at once has its FIRST marked LAST.
    goes_on = tf.cast(rows.next_step_type != StepType.FIRST, tf.float32)
    goes_on = tf.concat([tf.ones_like(goes_on[:, :1]), goes_on[:, :-1]], 1)[:, :, None]
    return goes_on, (1 - goes_on) * rows.policy_info[STATE]


def over_time(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function of `[batch, ...]` values on `[batch, time, ...]` ones."""
    outer = tf.nest.flatten(arguments)[0].shape[:2]
    flat = as_steps(arguments)
    return tf.nest.map_structure(lambda x: tf.reshape(x, [*outer, *x.shape[1:]]), function(*flat))


def _swap_axes(values: tf.Tensor) -> tf.Tensor:
    return tf.transpose(values, [1, 0, 2])


def as_steps(nest: Any) -> Any:
    """`[batch, time, ...]` to `[batch * time, ...]`."""
    return tf.nest.map_structure(lambda x: tf.reshape(x, [-1, *x.shape[2:]]), nest)
