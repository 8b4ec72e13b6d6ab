"""The policies and the update of `bcq`."""

from typing import Any

import numpy as np
import tensorflow as tf

from common.algorithms.bcq.config import Settings
from common.algorithms.shared import offline, q_learning, representations
from common.algorithms.shared.descent import Batch
from common.algorithms.training import Agent, Training
from common.base import seeds
from common.models import actors, choices, networks
from common.models.critics import Critics, repeated, with_unit_actions
from common.models.policies import Policies, batch_size, normal
from common.spaces import Box, Spaces

_KL_WEIGHT, _LATENT_LIMIT, _LOWER_TWINS_SHARE = 0.5, 0.5, 0.75  # The paper's, and its code's.


class _Conditional:
    """A network of an observation and `[batch, inputs]` numbers."""

    def __init__(
        self,
        settings: Settings,
        spaces: Spaces,
        seed: int,
        name: str,
        normalizer: Any,
        inputs: int,
        outputs: int,
        *,
        trained: bool = True,
    ) -> None:
        seen, seed = with_unit_actions(spaces, inputs), seeds.derive(seed, name)
        self.network = networks.Network(
            settings,
            seen,
            normalizer,
            outputs,
            lambda x: x,
            seed,
            name,
            takes_action=True,
            trained=trained,
        )

    def __call__(self, observation: Any, numbers: tf.Tensor) -> tf.Tensor:
        return self.network((observation, numbers))[0]


def _moved(
    settings: Settings, mover: _Conditional, observation: Any, action: tf.Tensor
) -> tf.Tensor:
    return tf.clip_by_value(
        action + settings.perturbation * tf.tanh(mover(observation, action)), -1, 1
    )


def _proposals(
    settings: Settings,
    decoder: _Conditional,
    mover: _Conditional,
    observation: Any,
    noise: tf.Tensor,
) -> tf.Tensor:
    """`[batch, count, size]` actions, from `[batch, count, 2 * size]` normal noise."""
    count, width = noise.shape[1:]
    each = repeated(observation, count)
    latent = tf.clip_by_value(tf.reshape(noise, [-1, width]), -_LATENT_LIMIT, _LATENT_LIMIT)
    decoded = tf.stop_gradient(tf.tanh(decoder(each, latent)))
    return tf.reshape(_moved(settings, mover, each, decoded), [-1, count, width // 2])


def make_policies(settings: Settings, spaces: Spaces, seed: int) -> Policies:
    normalizer = networks.make_normalizer(settings, spaces)
    critics = Critics(settings, spaces, seed, "critics", normalizer)

    def best_choice(observation: Any) -> tf.Tensor:
        chances = clone(observation).probabilities()
        likely = chances >= settings.threshold * tf.reduce_max(chances, 1, keepdims=True)
        q = tf.where(likely, tf.reduce_mean(critics.table(observation), 1), choices.FORBIDDEN)
        return q_learning.best_action(spaces, q, observation)

    def best_proposal(observation: Any) -> tf.Tensor:
        noise = tf.tile(latents, [batch_size(observation), 1, 1])
        actions = _proposals(settings, decoder, mover, observation, noise)
        best = tf.argmax(critics.of_many(observation, actions)[:, :, 0], 1)
        chosen = tf.reduce_sum(actions * tf.one_hot(best, settings.action_samples)[:, :, None], 1)
        return actors.for_environment(spaces, chosen)

    if not isinstance(spaces.action, Box):
        clone = actors.Actor(settings, spaces, seed, "behaviour", normalizer)
        return offline.greedy_policies(best_choice, [critics, clone], normalizer)
    size = spaces.action.size
    decoder = _Conditional(settings, spaces, seed, "decoder", normalizer, 2 * size, size)
    mover = _Conditional(settings, spaces, seed, "mover", normalizer, size, size)
    # The same draws at every step, so that the greedy policy is deterministic.
    draws = np.random.RandomState(0).normal(size=(1, settings.action_samples, 2 * size))
    latents = draws.astype(np.float32)
    return offline.greedy_policies(best_proposal, [critics, decoder, mover], normalizer)


@representations.optional
def make_agent(settings: Settings, spaces: Spaces, policies: Policies, training: Training) -> Agent:
    make = _make_box_agent if isinstance(spaces.action, Box) else _make_choice_agent
    return make(settings, spaces, policies, training)


def _make_choice_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: Training
) -> Agent:
    critics, clone = policies.network
    targets = critics.make_targets(training.seed)

    def losses(batch: Batch) -> dict[str, tf.Tensor]:
        v_t = tf.reduce_min(targets(batch.o_t, offline.greedy_action(policies, batch.o_t)), 1)
        return {
            "critic_loss": batch.td_loss(critics(batch.o_tm1, batch.a_tm1), v_t),
            "behaviour_loss": -clone(batch.o_tm1, training=True).log_prob(batch.a_tm1),
        }

    trains = {"critic_loss": [critics.network], "behaviour_loss": [clone.network]}
    pairs = [(critics.network, targets.network)]
    return offline.descend(losses, trains, pairs, settings, spaces, training)


def _make_box_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: Training
) -> Agent:
    assert isinstance(spaces.action, Box)
    (critics, decoder, mover), size = policies.network, spaces.action.size
    shared = settings, spaces, training.seed
    targets = critics.make_targets(training.seed)
    target_mover = _Conditional(
        *shared, "target_mover", policies.normalizer, size, size, trained=False
    )
    encoder = _Conditional(*shared, "encoder", policies.normalizer, size, 4 * size)

    def losses(batch: Batch) -> dict[str, tf.Tensor]:
        def noise(count: int, draw: int) -> tf.Tensor:
            return normal([batch.r_t.shape[0], count, 2 * size], batch.seed(draw))

        mean, log_std = tf.split(encoder(batch.o_tm1, batch.a_tm1), 2, axis=1)
        log_std = tf.clip_by_value(log_std, -4.0, 4.0)
        rebuilt = tf.tanh(decoder(batch.o_tm1, mean + tf.exp(log_std) * noise(1, 0)[:, 0]))
        kl = tf.reduce_mean(0.5 * (mean**2 + tf.exp(2 * log_std) - 1) - log_std, 1)
        a_t = _proposals(
            settings, decoder, target_mover, batch.o_t, noise(settings.action_samples, 1)
        )
        twins, share = targets.of_many(batch.o_t, a_t), _LOWER_TWINS_SHARE
        v_t = tf.reduce_max(
            share * tf.reduce_min(twins, 2) + (1 - share) * tf.reduce_max(twins, 2), 1
        )
        proposed = _proposals(settings, decoder, mover, batch.o_tm1, noise(1, 2))[:, 0]
        return {
            "behaviour_loss": tf.reduce_mean((rebuilt - batch.a_tm1) ** 2, 1) + _KL_WEIGHT * kl,
            "critic_loss": batch.td_loss(critics(batch.o_tm1, batch.a_tm1), v_t),
            "actor_loss": -critics(batch.o_tm1, proposed)[:, 0],
        }

    trains = {
        "behaviour_loss": [encoder.network, decoder.network],
        "critic_loss": [critics.network],
        "actor_loss": [mover.network],
    }
    pairs = [(critics.network, targets.network), (mover.network, target_mover.network)]
    return offline.descend(losses, trains, pairs, settings, spaces, training)
