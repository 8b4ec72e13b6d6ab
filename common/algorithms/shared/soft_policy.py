"""SAC's policy and temperature, for the relatives that write out their own losses."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from common.algorithms.shared import descent, soft_actor
from common.algorithms.training import Agent, Training
from common.models import networks
from common.models.policies import squashed_log_density
from common.spaces import Box, Spaces

_LARGEST_UNIT = 0.999  # An action on a bound would have no finite density.
_LEAST_LOG_DENSITY = -100.0


class SoftPolicy:
    def __init__(self, settings: Any, spaces: Spaces, actor: Any) -> None:
        assert isinstance(spaces.action, Box)
        self._settings, self._space, self._actor = settings, spaces.action, actor
        self._log_alpha = tf.Variable(math.log(settings.initial_alpha), name="log_alpha")

    @property
    def alpha(self) -> tf.Tensor:
        return tf.exp(self._log_alpha)

    def sample(
        self, observation: Any, seed: tf.Tensor, **mode: bool
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Actions, through which gradients pass, and their log-densities."""
        return soft_actor.sample(self._space, self._actor, observation, seed, **mode)

    def log_density(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        """Of replayed actions. One that the policy has left far behind gives no gradient."""
        (mean, log_std), _ = self._actor(observation, training=True)
        unit = tf.reshape(networks.to_unit(self._space, action), [-1, self._space.size])
        u = tf.atanh(tf.clip_by_value(unit, -_LARGEST_UNIT, _LARGEST_UNIT))
        log_pi = squashed_log_density((u - mean) / tf.exp(log_std), log_std, u)
        return tf.maximum(log_pi, _LEAST_LOG_DENSITY)

    def alpha_loss(self, log_pi: tf.Tensor) -> tf.Tensor:
        """It raises alpha while the entropy of the policy's own actions is below the target."""
        entropy = self._settings.target_entropy
        entropy = -self._space.size if entropy is None else entropy
        return self._log_alpha * tf.stop_gradient(-log_pi - entropy)

    def make_agent(
        self,
        losses: descent.Losses,
        values: Mapping[str, descent.Part],
        training: Training,
        *,
        momentum: bool = True,
    ) -> Agent:
        """`losses` gives `actor_loss`, `alpha_loss`, and one for each of `values`."""
        parts = {
            **values,
            "actor_loss": descent.Part([self._actor]),
            "alpha_loss": descent.Part(variables=[self._log_alpha]),
        }
        agent = descent.make_agent(losses, parts, self._settings, training, momentum=momentum)
        return dataclasses.replace(agent, metrics={"alpha": lambda _: self.alpha})
