"""What a row of experience holds, for an experiment."""

from collections.abc import Sequence

import tensorflow as tf
from tf_agents import trajectories

from common.config.experiment import Experiment
from common.models import specs


def row_spec(experiment: Experiment, counters: Sequence[str] = ()) -> trajectories.Trajectory:
    """`counters` name the integers that the flow adds to the algorithm's policy_info."""
    spaces, shapes = experiment.network_spaces, experiment.policy_info
    info = {name: tf.TensorSpec(shape, tf.float32, name) for name, shape in shapes.items()}
    info |= {name: tf.TensorSpec((), tf.int64, name) for name in counters}
    step = specs.time_step_spec(spaces)
    if experiment.stored_stack is not None:
        assert spaces.frame is not None
        step = step._replace(observation=tf.TensorSpec(spaces.frame.shape, tf.uint8, "frame"))
    return trajectories.Trajectory(
        step_type=step.step_type,
        observation=step.observation,
        action=specs.action_spec(spaces),
        policy_info=info or (),
        next_step_type=step.step_type,
        reward=step.reward,
        discount=step.discount,
    )
