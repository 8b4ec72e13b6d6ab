"""What the learners from rollouts share: sums backwards in time, and the scale of returns."""

import tensorflow as tf
from tf_agents.trajectories import StepType, Trajectory

from common.models.moments import AtAnyScale, Moments

_MEMORY = 20_000.0  # Steps. Returns grow as the policy learns, and their scale must follow.
_SHRUNK = 4.0  # Times, in their root mean square.


def make_scale() -> Moments:
    """The unit in which a critic predicts returns."""
    return Moments((), "returns", _MEMORY)


def make_unitless_scale() -> Moments:
    """The same, but it assumes no size: until its first update, every value comes out as 0."""
    return AtAnyScale((), "returns", _MEMORY, variance=0.0)


def follow(scale: Moments, targets: tf.Tensor) -> None:
    """Takes in `[batch]` targets, and starts afresh if they are far smaller than it expects.

    Huge rewards that no longer come would otherwise drown the rest in the critic's errors.
    """
    outdated = _SHRUNK**2 * tf.reduce_mean(targets**2) < scale.variance + scale.mean**2
    scale.count.assign(tf.where(outdated, 0.0, scale.count))
    scale.update(targets)


def rescale(scale: Moments, targets: tf.Tensor, layer: tf.keras.layers.Dense) -> None:
    """Takes in `targets`, and changes `layer`'s last output so that it means what it did.

    That is PopArt (van Hasselt et al., 2016). Otherwise a wider scale would widen the values, and
    they the next targets, until they overflow.
    """
    mean, deviation = scale.mean + 0, scale.deviation()
    scale.update(tf.reshape(targets, [-1]))
    is_value = tf.one_hot(layer.units - 1, layer.units)
    factor = 1 - is_value + is_value * deviation / scale.deviation()
    layer.kernel.assign(layer.kernel * factor)
    layer.bias.assign(layer.bias * factor + is_value * scale.standardize(mean))


def steps_of(rollouts: Trajectory) -> tuple[Trajectory, tf.Tensor]:
    """All but the last row of `[batch, T + 1, ...]`, and 1 for each that holds a step."""
    steps = tf.nest.map_structure(lambda field: field[:, :-1], rollouts)
    return steps, tf.cast(steps.step_type != StepType.LAST, tf.float32)


def carried_back(delta: tf.Tensor, decay: tf.Tensor, is_step: tf.Tensor) -> tf.Tensor:
    """`sum_t = delta_t + decay_t * sum_(t+1)` over `[batch, T]`.

    A row that is no step holds an episode's final observation: the row before it bootstraps from
    its value, and the sum stops there.
    """

    def earlier(later: tf.Tensor, row: tuple) -> tf.Tensor:
        delta_t, decay_t, is_step_t = row
        return is_step_t * (delta_t + decay_t * later)

    rows = tuple(tf.transpose(each) for each in (delta, decay, is_step))
    return tf.transpose(tf.scan(earlier, rows, tf.zeros_like(delta[:, 0]), reverse=True))
