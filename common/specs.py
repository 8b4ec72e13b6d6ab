"""Spaces as TF-Agents specs."""

import tensorflow as tf
from tf_agents import trajectories
from tf_agents.specs import BoundedTensorSpec

from common.spaces import Discrete, Space, Spaces


def _spec(space: Space, name: str) -> tf.TensorSpec:
    if isinstance(space, Discrete):
        return BoundedTensorSpec((), tf.int64, 0, space.n - 1, name)
    if space.low:
        return BoundedTensorSpec(space.shape, tf.float32, *space.bounds(), name)
    return tf.TensorSpec(space.shape, space.dtype, name)


def observation_spec(spaces: Spaces) -> tf.TensorSpec:
    return _spec(spaces.observation, "observation")


def action_spec(spaces: Spaces) -> tf.TensorSpec:
    return _spec(spaces.action, "action")


def time_step_spec(spaces: Spaces) -> trajectories.TimeStep:
    return trajectories.time_step_spec(observation_spec(spaces))


def trajectory_spec(spaces: Spaces) -> trajectories.Trajectory:
    """One row of experience."""
    step = time_step_spec(spaces)
    return trajectories.Trajectory(
        step_type=step.step_type,
        observation=step.observation,
        action=action_spec(spaces),
        policy_info=(),
        next_step_type=step.step_type,
        reward=step.reward,
        discount=step.discount,
    )


def with_outer_shape(spec: tf.TensorSpec, *outer: int) -> tf.TensorSpec:
    return tf.TensorSpec((*outer, *spec.shape), spec.dtype, spec.name)
