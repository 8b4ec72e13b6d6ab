"""Optimisers that trace quickly and take their learning rate from the config on a resume."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tf_agents.utils import common, eager_utils


class RMSprop(tf.keras.optimizers.legacy.RMSprop):
    """Centred, with epsilon under the root as in the DQN papers, and in one op.

    Keras does both only with momentum, so this has a momentum of 0, whose slots are no state.
    """

    def __init__(self, rate: Callable[[], float], epsilon: float, **clipping: float | None) -> None:
        super().__init__(rate, 0.95, lambda: 0.0, epsilon, centered=True, **clipping)

    def variables(self) -> list[tf.Variable]:
        return [each for each in super().variables() if "/momentum" not in each.name]

    def _resource_apply_sparse(
        self, grad: Any, var: Any, indices: Any, apply_state: Any = None
    ) -> Any:
        dense = tf.math.unsorted_segment_sum(grad, indices, var.shape[0])  # XLA has no sparse op.
        return self._resource_apply_dense(dense, var, apply_state)


def make(
    name: str,
    learning_rate: float | Callable[[], tf.Tensor],
    clipping: float | None,
    epsilon: float | None = None,
    *,
    globally: bool = False,
) -> Any:
    """It clips each variable's gradient, or `globally` all as one.

    An agent would do so before the devices' gradients are summed.
    """
    # The legacy classes apply one fused op a variable, and SacAgent converts to them anyway.
    legacy = tf.keras.optimizers.legacy

    def rate() -> float:
        # A number would become a variable, and a checkpoint would bring back its old value.
        return learning_rate() if callable(learning_rate) else learning_rate

    clip = {"global_clipnorm" if globally else "clipnorm": clipping}
    if name == "rmsprop":
        return RMSprop(rate, epsilon or 1e-10, **clip)
    if name == "adam":
        return legacy.Adam(rate, epsilon=epsilon or 1e-7, **clip)
    return legacy.SGD(rate, **clip)


def build(optimizer: Any, variables: Sequence[tf.Variable]) -> None:
    """Creates the slots now: creating them in the train step would have it traced twice."""
    optimizer._create_all_weights(variables)


def apply(
    optimizer: Any, gradients: Sequence[Any], variables: Sequence[tf.Variable], *, debug: bool
) -> None:
    """With `debug`, it logs both to TensorBoard as TF-Agents' agents do."""
    pairs = list(zip(gradients, variables, strict=True))
    if debug:
        eager_utils.add_variables_summaries(pairs, optimizer.iterations)
        eager_utils.add_gradients_summaries(pairs, optimizer.iterations)
    optimizer.apply_gradients(pairs)


def follower(
    leaders: Sequence[tf.Variable], targets: Sequence[tf.Variable], tau: float, period: int
) -> common.Periodically:
    """Copies now. After that, every `period`-th call moves the targets `tau` of the way."""
    common.soft_variables_update(leaders, targets, 1.0)
    return common.Periodically(
        lambda: common.soft_variables_update(leaders, targets, tau), period, "update_target"
    )


def blend(leaders: Sequence[tf.Variable], targets: Sequence[tf.Variable], share: tf.Tensor) -> None:
    """Moves the targets that `share` of the way. TF-Agents' soft update cannot take a tensor."""

    def move(target: tf.Variable, leader: tf.Variable, share: tf.Tensor) -> None:
        target.assign_add(share * (leader - target))

    def together(strategy: tf.distribute.Strategy, share: tf.Tensor) -> None:
        share = strategy.reduce("MEAN", share, axis=None)
        for leader, target in zip(leaders, targets, strict=True):
            strategy.extended.update(target, move, (leader, share), group=False)

    tf.distribute.get_replica_context().merge_call(together, (share,))


def every(
    period: int, step: tf.Variable, update: Callable[..., tf.Tensor], *inputs: Any
) -> tf.Tensor:
    """The loss that `update(*inputs)` returns when `period` divides `step`, and otherwise 0."""
    return when(lambda: step % period == 0, update, *inputs)


def when(
    is_due: Callable[[], tf.Tensor],
    update: Callable[..., tf.Tensor],
    *inputs: Any,
    shape: Sequence[int] = (),
) -> tf.Tensor:
    """The figures that `update(*inputs)` returns if it is due, and otherwise zeros of `shape`.

    Devices cannot meet to sum gradients inside a branch of their own, so they take one together.
    """

    def together(strategy: tf.distribute.Strategy, *inputs: Any) -> tf.Tensor:
        def on_each() -> tf.Tensor:
            plain = tf.autograph.experimental.do_not_convert(update)
            losses = strategy.extended.call_for_each_replica(plain, inputs)
            return strategy.reduce("MEAN", losses, axis=None)

        return tf.cond(is_due(), on_each, lambda: tf.zeros(shape))

    return tf.distribute.get_replica_context().merge_call(together, inputs)
