"""The distributions over actions that policy gradients draw from."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from common.models import networks, policies
from common.models.choices import Choices
from common.models.normalizer import Normalizer
from common.models.policies import Behaviour, Decision, Policies, Situation
from common.spaces import Box, Mixed, Spaces
from common.specs import turns
from common.specs.rows import STATE


class Categorical:
    def __init__(self, spaces: Spaces) -> None:
        choices = Choices(spaces)
        self.outputs, self.variables = choices.total, ()
        self.parameters, self.sample, self.mode = choices.scores, choices.sample, choices.best
        self.log_prob, self.entropy = choices.log_prob, choices.entropy

    def action(self, draw: tf.Tensor) -> tf.Tensor:
        return draw

    def draw(self, action: tf.Tensor) -> tf.Tensor:
        return action


class Gaussian:
    """Over actions scaled to [-1, 1]. A draw is clipped only on its way to the environment."""

    def __init__(self, space: Box, initial_std: float) -> None:
        self._space, self.outputs = space, space.size
        self._log_std = tf.Variable(tf.fill([space.size], math.log(initial_std)), name="log_std")
        self.variables = (self._log_std,)

    def parameters(self, outputs: tf.Tensor, observation: Any) -> tf.Tensor:
        return outputs

    def mode(self, mean: tf.Tensor) -> tf.Tensor:
        return mean

    def sample(self, mean: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        return mean + tf.exp(self._log_std) * policies.normal(tf.shape(mean), seed)

    def log_prob(self, mean: tf.Tensor, draw: tf.Tensor) -> tf.Tensor:
        z = (draw - mean) / tf.exp(self._log_std)
        return tf.reduce_sum(-0.5 * z**2 - self._log_std - 0.5 * math.log(2 * math.pi), axis=1)

    def entropy(self, mean: tf.Tensor) -> tf.Tensor:
        each = self._log_std + 0.5 * math.log(2 * math.pi * math.e)
        return tf.reduce_sum(each + tf.zeros_like(mean), axis=1)

    def action(self, draw: tf.Tensor) -> tf.Tensor:
        return networks.from_unit(self._space, draw)

    def draw(self, action: tf.Tensor) -> tf.Tensor:
        """One that gives this action."""
        return tf.reshape(networks.to_unit(self._space, action), [-1, self.outputs])


class Both:
    """Choices and a Gaussian, drawn apart. Parameters and draws are rows with the choices first."""

    def __init__(self, spaces: Spaces, space: Mixed, initial_std: float) -> None:
        self._choices, self._gaussian = Categorical(spaces), Gaussian(space.box, initial_std)
        self._table = len(space.choices.counts), max(space.choices.counts)
        self._size, self.variables = space.box.size, self._gaussian.variables
        self.outputs = self._choices.outputs + self._size

    def parameters(self, outputs: tf.Tensor, observation: Any) -> tf.Tensor:
        logits, mean = self._split(outputs)
        table = self._choices.parameters(logits, observation)
        return tf.concat([tf.reshape(table, [-1, math.prod(self._table)]), mean], 1)

    def mode(self, parameters: tf.Tensor) -> tf.Tensor:
        logits, mean = self._apart(parameters)
        return self._joined(self._choices.mode(logits), mean)

    def sample(self, parameters: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        logits, mean = self._apart(parameters)
        chosen = self._choices.sample(logits, seed)
        return self._joined(chosen, self._gaussian.sample(mean, -1 - seed))

    def log_prob(self, parameters: tf.Tensor, draw: tf.Tensor) -> tf.Tensor:
        (logits, mean), (chosen, values) = self._apart(parameters), self._split(draw)
        of_choices = self._choices.log_prob(logits, tf.cast(chosen, tf.int64))
        return of_choices + self._gaussian.log_prob(mean, values)

    def entropy(self, parameters: tf.Tensor) -> tf.Tensor:
        logits, mean = self._apart(parameters)
        return self._choices.entropy(logits) + self._gaussian.entropy(mean)

    def action(self, draw: tf.Tensor) -> tf.Tensor:
        chosen, values = self._split(draw)
        return self._joined(chosen, self._gaussian.action(values))

    def draw(self, action: tf.Tensor) -> tf.Tensor:
        chosen, values = self._split(action)
        return self._joined(chosen, self._gaussian.draw(values))

    def _split(self, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return rows[:, : -self._size], rows[:, -self._size :]

    def _apart(self, parameters: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        logits, mean = self._split(parameters)
        return tf.reshape(logits, [-1, *self._table]), mean

    @staticmethod
    def _joined(chosen: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        return tf.concat([tf.cast(chosen, tf.float32), values], 1)


def make(spaces: Spaces, initial_std: float) -> Any:
    kind: Any
    if isinstance(space := spaces.action, Mixed):
        kind = Both(spaces, space, initial_std)
    else:
        kind = Gaussian(space, initial_std) if isinstance(space, Box) else Categorical(spaces)
    if spaces.agents and spaces.agents.groups:
        # The other groups' parts get fixed parameters, and so add no noise to a gradient.
        used = np.float32(np.equal.outer(spaces.agents.groups, turns.output_groups(spaces)))
        of_all = kind.parameters
        kind.parameters = lambda outputs, seen: of_all(
            outputs * tf.gather(used, policies.agent_of(spaces, seen)), seen
        )
    return kind


def policies_of(
    kind: Any,
    network: Any,
    normalizer: Normalizer,
    step: Callable[[Any, Any], tuple[tf.Tensor, Any]],
    state_size: int = 0,
) -> Policies:
    """`step` takes an observation and a state to `kind`'s outputs and the next state."""

    def stochastic(now: Situation) -> Decision:
        outputs, state = step(now.observation, now.state)
        parameters = kind.parameters(outputs, now.observation)
        draw = kind.sample(parameters, now.seed)
        info = {"log_prob": kind.log_prob(parameters, draw), "draw": draw}
        return Decision(kind.action(draw), state, {**info, STATE: now.state})

    def greedy(now: Situation) -> Decision:
        outputs, state = step(now.observation, now.state)
        return Decision(kind.action(kind.mode(kind.parameters(outputs, now.observation))), state)

    return Policies(
        (*network.variables, *kind.variables, *normalizer.variables),
        policy=Behaviour(stochastic, state_size),
        greedy=Behaviour(greedy, state_size),
        collect=Behaviour(stochastic, state_size),
        network=(network, kind),
        normalizer=normalizer,
    )
