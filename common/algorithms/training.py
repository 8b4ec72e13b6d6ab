"""What passes between the learner and an algorithm's `agent.py`."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf
from tf_agents.agents.tf_agent import LossInfo
from tf_agents.trajectories import Trajectory, Transition


class Unroll(NamedTuple):
    """Whole sequences, and the n-step transition from each row that has n more after it."""

    rows: Trajectory  # `[batch, time, ...]`
    transitions: Transition  # `[batch, time - n]`. Each observation is the number of its row.
    is_step: tf.Tensor  # `[batch, time - n]`: 0 for a row that lies between two episodes.


@dataclasses.dataclass(frozen=True)
class Training:
    """What the learner hands to an algorithm's agent."""

    train_step: tf.Variable
    seed: int  # For initial weights.
    noise_seed: int  # For noise in updates; it differs after each restart.
    replay_steps: tf.Variable  # About how many steps replay holds.
    budget_used: tf.Variable  # The largest share of any stop condition, from 0 to 1.
    debug: bool = False
    imitation_updates: int = 0  # The run's first, which train on demonstrations alone.
    rate_falls_from: float = 0.0  # The share of the budget that passes before the agent trains.

    @property
    def on_cpu(self) -> bool:
        return "CPU" in self.train_step.device

    def update_seed(self, draw: tf.Tensor | None = None) -> tf.Tensor:
        """For stateless noise: that of the run's numbered `draw`, or one for each update."""
        number = self.train_step + 0 if draw is None else draw
        return tf.stack([tf.constant(self.noise_seed, tf.int64), number])

    def falling_rate(
        self, first: float, final_share: float, updates: int, most_updates: int = 0
    ) -> Callable[[], Any]:
        """A learning rate that falls evenly over `updates`, or with 0 over the run's budget.

        It follows the budget only where that ends within any `most_updates`.
        """

        def rate() -> tf.Tensor:
            step = tf.cast(self.train_step, tf.float32)
            used = (self.budget_used - self.rate_falls_from) / (1 - self.rate_falls_from)
            hurried = tf.maximum(used, step / most_updates if most_updates else 0.0)
            done = step / updates if updates else hurried
            return first * (1 - (1 - final_share) * tf.minimum(done, 1.0))

        return rate


@dataclasses.dataclass(frozen=True)
class Agent:
    """An update, as a TF-Agents agent's `train` makes it, with all its variables built."""

    train: Callable[[Any, tf.Tensor], LossInfo]  # (n-step `Transition`s, their weights)
    variables: Sequence[tf.Variable]
    optimizers: Sequence[Any]
    # Summed over devices, since TF-Agents divides a loss by the size of the whole batch.
    losses: Mapping[str, Callable[[LossInfo], tf.Tensor]]
    metrics: Mapping[str, Callable[[LossInfo], tf.Tensor]]  # Averaged over devices.
    # On-policy, it makes a call's rollouts into `[examples, ...]` for `train`, and weights.
    prepare: Callable[[Any], tuple[Any, tf.Tensor]] | None = None
    errors: Callable[[LossInfo], tf.Tensor] | None = None  # `[batch]`, at least 0: priorities.
    unrolls: bool = False  # From replay, `train` takes an `Unroll` in place of `Transition`s.
    # While it returns true, transitions span one step and not `n_step`.
    single_steps: Callable[[], tf.Tensor] | None = None
    # Those of `variables` that it measures, such as a unit of reward. They are this run's, so a
    # new run does not take them over, and the data fills in any that a checkpoint lacks.
    unit_variables: Sequence[tf.Variable] = ()

    @property
    def figures(self) -> list[str]:
        return [*self.losses, *self.metrics]


def named_losses(*names: str) -> dict[str, Callable[[LossInfo], tf.Tensor]]:
    """An agent's `losses`: the whole, and these parts from its `extra`, a dict or a named tuple."""

    def part(name: str, info: LossInfo) -> tf.Tensor:
        return info.extra[name] if isinstance(info.extra, Mapping) else getattr(info.extra, name)

    return {"loss": lambda info: info.loss} | {n: functools.partial(part, n) for n in names}
