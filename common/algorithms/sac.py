"""Soft actor-critic: a squashed Gaussian policy, two critics and a learned temperature."""

from __future__ import annotations

import collections
import dataclasses
import itertools
import math
import threading
from typing import TYPE_CHECKING, Any

from common import algorithms
from common.algorithms import _normalized, _recipes, _sac_normalized
from common.base import seeds
from common.settings import setting
from common.spaces import Box, Spaces

if TYPE_CHECKING:
    import tensorflow as tf

    from common.models.policies import Policies

_LOG_STD_RANGE = (-20.0, 2.0)
_FEATURES = 50
_DRAWS_PER_UPDATE = 3  # For the critics' target, the actor's loss and the temperature's.


@dataclasses.dataclass(frozen=True)
class Settings(algorithms.Settings):
    target_update_tau: float = setting(
        0.005,
        "The fraction of the way that the target critics move towards the trained ones at each "
        "update.",
        above=0,
        at_most=1,
    )
    initial_alpha: float = setting(
        1.0, "The initial temperature, which is the weight of the entropy bonus.", above=0
    )
    target_entropy: float | None = setting(
        None,
        "The entropy that the temperature is tuned to reach, for actions scaled to [-1, 1]. "
        "`none` means minus the number of action dimensions, or half that for the `normalized` "
        "recipe.",
    )
    gradient_clipping: float | None = algorithms.gradient_clipping(None)
    reward_scale: float = algorithms.reward_scale()
    shared_encoder: bool = setting(
        False,
        "The policy and the critics share one encoder, which only the critics' loss trains.",
        fixed=True,
    )
    random_shift: int = setting(
        0,
        "Augment training images by shifting each at random, by up to this many pixels.",
        at_least=0,
        at_most=64,
    )
    recipe: _normalized.Recipe = _recipes.recipe()
    hold_steps: int = _normalized.hold_steps()
    decay_updates: int = _recipes.decay_updates()


def to_action(space: Box, pre_tanh: tf.Tensor) -> tf.Tensor:
    """`[batch, size]` unbounded values as `[batch, ...]` actions within the space's bounds."""
    import tensorflow as tf

    from common.models import networks

    return networks.from_unit(space, tf.tanh(pre_tanh))


def sample(
    space: Box, actor: Any, observation: Any, seed: Any, **mode: bool
) -> tuple[tf.Tensor, tf.Tensor]:
    """Actions, and their `[batch]` log-densities in the space scaled to [-1, 1]."""
    import tensorflow as tf

    from common.models import policies

    (mean, log_std), _ = actor(observation, **mode)
    noise = policies.normal(tf.shape(mean), seed)
    u = mean + tf.exp(log_std) * noise
    return to_action(space, u), policies.squashed_log_density(noise, log_std, u)


def behind_encoder(settings: Settings, spaces: Spaces) -> tuple[Settings, Spaces]:
    """The task as the actor and the critics see it."""
    if not settings.shared_encoder:
        return settings, spaces
    features = Spaces(Box((_FEATURES,), "float32"), spaces.action)
    return dataclasses.replace(settings, network="flat"), features


def make_encoder(settings: Settings, spaces: Spaces, seed: int, normalizer: Any) -> Any:
    import tensorflow as tf

    from common.models import networks

    def squash(features: tf.Tensor) -> tf.Tensor:
        mean, variance = tf.nn.moments(features, [1], keepdims=True)
        return tf.tanh((features - mean) * tf.math.rsqrt(variance + 1e-5))

    shallow, own = dataclasses.replace(settings, hidden_sizes=()), seeds.derive(seed, "encoder")
    return networks.Network(shallow, spaces, normalizer, _FEATURES, squash, own, "encoder")


def make_policies(settings: Settings, spaces: Spaces, seed: int) -> Policies:
    import tensorflow as tf

    from common.models import networks, policies

    space = spaces.action
    assert isinstance(space, Box)

    def gaussian(outputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        mean, log_std = tf.split(outputs, 2, axis=1)
        return mean, tf.clip_by_value(log_std, *_LOG_STD_RANGE)

    normalizer = networks.make_normalizer(settings, spaces)
    encoder = make_encoder(settings, spaces, seed, normalizer) if settings.shared_encoder else None
    actor = networks.Network(
        *behind_encoder(settings, spaces),
        None if encoder else normalizer,
        2 * space.size,
        gaussian,
        seed,
        "actor",
    )

    def encode(observation: Any) -> Any:
        return encoder(observation)[0] if encoder else observation

    def stochastic(observation: Any, seed: tf.Tensor) -> tf.Tensor:
        return sample(space, actor, encode(observation), seed)[0]

    def greedy(observation: Any, _seed: tf.Tensor) -> tf.Tensor:
        (mean, _), _ = actor(encode(observation))
        return to_action(space, mean)

    def with_noise(observation: Any, noise: tf.Tensor) -> tf.Tensor:
        (mean, log_std), _ = actor(encode(observation))
        return to_action(space, mean + tf.exp(log_std) * noise)

    holding = _sac_normalized.holding_noise(space.size, settings.hold_steps, with_noise)
    return policies.Policies(
        (*actor.variables, *(encoder.variables if encoder else ()), *normalizer.variables),
        policy=stochastic,
        greedy=greedy,
        collect=stochastic,
        held=holding if settings.recipe == "normalized" else None,
        network=actor,
        encoder=encoder,
        normalizer=normalizer,
    )


def make_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: algorithms.Training
) -> algorithms.Agent:
    """SAC, behind random shifts and a shared encoder if it has them, as in DrQ."""
    import tensorflow as tf

    from common.models import images, networks, optimizers

    encoder = policies.encoder
    inner = dataclasses.replace(policies, normalizer=None) if encoder else policies
    make = _make_normalized_agent if settings.recipe == "normalized" else _make_classic_agent
    agent = make(*behind_encoder(settings, spaces), inner, training)
    adam = optimizers.make("adam", settings.learning_rate, settings.gradient_clipping)
    if encoder:
        optimizers.build(adam, encoder.trainable_variables)

    def shifted(observation: Any, which: int) -> Any:
        draw = -1 - 2 * training.train_step - which  # The other draws count up from 0.
        seed = training.update_seed(draw)
        return images.shift(spaces.observation, observation, settings.random_shift, seed)

    def train(batch: Any, weights: tf.Tensor) -> Any:
        def train_on(o_tm1: Any, o_t: Any) -> Any:
            seen = batch._replace(
                time_step=batch.time_step._replace(observation=o_tm1),
                next_time_step=batch.next_time_step._replace(observation=o_t),
            )
            return agent.train(seen, weights)

        o_tm1, o_t = batch.time_step.observation, batch.next_time_step.observation
        if settings.random_shift:
            o_tm1, o_t = shifted(o_tm1, 0), shifted(o_t, 1)
        if not encoder:
            return train_on(o_tm1, o_t)
        features_t, trained = encoder(o_t)[0], encoder.trainable_variables
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(trained)
            info = train_on(encoder(o_tm1, training=True)[0], features_t)
            loss = info.extra.critic_loss + networks.penalty(encoder)
        optimizers.apply(adam, tape.gradient(loss, trained), trained, debug=training.debug)
        return info

    return dataclasses.replace(
        agent, train=train, optimizers=[*agent.optimizers, *[adam] * bool(encoder)]
    )


def _make_normalized_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: algorithms.Training
) -> algorithms.Agent:
    def pi(observation: Any, seed: tf.Tensor, in_training: bool) -> tuple[tf.Tensor, tf.Tensor]:
        assert isinstance(spaces.action, Box)
        return sample(spaces.action, policies.network, observation, seed, training=in_training)

    return _sac_normalized.make_agent(settings, spaces, policies, training, pi)


def _defaults_with(given: Settings, task: algorithms.Task) -> dict[str, Any]:
    return _sac_normalized.defaults(given, task) if _normalized.applies(given, task) else {}


def _make_classic_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: algorithms.Training
) -> algorithms.Agent:
    import tensorflow as tf
    from tf_agents.agents.sac import sac_agent

    from common.models import networks, optimizers, specs
    from common.models.policies import FunctionPolicy

    assert isinstance(spaces.action, Box)
    space: Box = spaces.action
    # Each device's update is traced in a thread of its own, and they take turns.
    draws: dict = collections.defaultdict(lambda: itertools.cycle(range(_DRAWS_PER_UPDATE)))

    class SeededSacAgent(sac_agent.SacAgent):
        """Draws its noise from the seed and the train step: the stock draw ignores both in XLA."""

        def _actions_and_log_probs(self, time_steps: Any, **_: Any) -> Any:
            own = draws[threading.get_ident()]
            draw = training.train_step * _DRAWS_PER_UPDATE + next(own)
            seed = training.update_seed(draw)
            return sample(space, policies.network, time_steps.observation, seed)

    def act(observation: Any, seed: tf.Tensor) -> tf.Tensor:
        return sample(space, policies.network, observation, seed)[0]

    names = ["critic_1", "critic_2", "target_critic_1", "target_critic_2"]
    critics = [
        networks.make_critic(settings, spaces, training.seed, name, policies.normalizer)
        for name in names
    ]
    adams = [
        optimizers.make("adam", settings.learning_rate, settings.gradient_clipping)
        for _ in range(3)
    ]
    entropy = settings.target_entropy
    agent = SeededSacAgent(
        specs.time_step_spec(spaces),
        specs.action_spec(spaces),
        actor_network=policies.network,
        actor_policy_ctor=lambda **_: FunctionPolicy(spaces, act, policies.network.variables),
        critic_network=critics[0],
        critic_network_2=critics[1],
        target_critic_network=critics[2],
        target_critic_network_2=critics[3],
        actor_optimizer=adams[0],
        critic_optimizer=adams[1],
        alpha_optimizer=adams[2],
        target_update_tau=settings.target_update_tau,
        gamma=settings.gamma,
        reward_scale_factor=settings.reward_scale,
        initial_log_alpha=math.log(settings.initial_alpha),
        target_entropy=-float(space.size) if entropy is None else entropy,
        summarize_grads_and_vars=training.debug,
        train_step_counter=training.train_step,
    )
    optimizers.build(adams[0], policies.network.trainable_variables)
    optimizers.build(adams[1], critics[0].trainable_variables + critics[1].trainable_variables)
    optimizers.build(adams[2], [agent._log_alpha])
    losses = algorithms.named_losses("critic_loss", "actor_loss")
    agent.initialize()
    return algorithms.Agent(
        agent.train, agent.variables, adams, losses, {"alpha": lambda _: tf.exp(agent._log_alpha)}
    )


ALGORITHM = algorithms.Algorithm(
    name="sac",
    values_actions=True,
    settings=Settings,
    action_spaces=(Box,),
    make_policies=make_policies,
    make_agent=make_agent,
    defaults={
        "algorithm": {"batch_size": 256},
        "replay": {"samples_per_insert": 256},
        "eval": {"interval_env_steps": 2000},
    },
    slow_defaults={"replay": {"samples_per_insert": 512}},
    defaults_with=_defaults_with,
)
