"""The policies and the update of DQN's `normalized` recipe."""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from common.algorithms.dqn import heads
from common.algorithms.dqn.config import Settings
from common.algorithms.shared import imitation, memory, q_learning
from common.algorithms.shared.options import FINAL_RATE
from common.algorithms.training import Agent, Training
from common.base import schedules
from common.models import categorical, holding, networks, normalized
from common.models.choices import Choices
from common.models.policies import Behaviour, Decision, Policies, Situation, uniform
from common.models.reward_scale import RewardScale, of_all_devices
from common.spaces import Spaces

_UNREWARDED = "unrewarded"
_LOST = 0.9  # The share of `epsilon_start` in an episode that has lost patience.
_MARGIN = 0.05  # By about this much, a logged action's value is raised above the others'.


def make_network(
    settings: Settings,
    spaces: Spaces,
    seed: int,
    name: str,
    normalizer: Any,
    *,
    trained: bool = True,
) -> Any:
    head, layers = heads.make(settings, spaces), normalized.layers(tracks=trained)
    return networks.Network(
        settings,
        spaces,
        normalizer,
        head.width,
        head.shaped,
        seed,
        name,
        layers=layers,
        trained=trained,
        memory=settings.lstm_size,
        per_action=head.per_action,
    )


def make_policies(settings: Settings, spaces: Spaces, seed: int) -> Policies:
    """Until the learner has seen rewards differ, its values mean nothing, and epsilon stays up."""
    normalizer = networks.make_normalizer(settings, spaces)
    network = make_network(settings, spaces, seed, "q", normalizer)
    ranks = heads.make(settings, spaces).ranks
    greedy = q_learning.greedy_in(spaces, lambda seen: ranks(network(seen)[0]))
    plain = q_learning.epsilon_greedy_policies(settings, spaces, network, normalizer, greedy)
    ((epsilon, _),) = plain.schedules
    first = tf.VariableAggregation.ONLY_FIRST_REPLICA
    unrewarded = tf.Variable(1.0, trainable=False, name=_UNREWARDED, aggregation=first)

    def share(now: Situation) -> tf.Tensor:
        at_least = unrewarded * settings.epsilon_start
        return tf.maximum(q_learning.epsilon_of_each(settings, epsilon, now), at_least)

    held = _holding(settings, spaces, greedy, share)
    policies = dataclasses.replace(plain, variables=(*plain.variables, unrewarded), held=held)
    return memory.remembering(settings, spaces, seed, policies)


def _holding(
    settings: Settings,
    spaces: Spaces,
    greedy: Behaviour,
    share_in: Callable[[Situation], tf.Tensor],
) -> Behaviour:
    """Repeats each random action (Dabney et al., 2021), on that share of all steps.

    A car needs a long push, but a key needs the right few actions in turn. So it repeats them in
    only half of the episodes. The other half lose patience: long after the last reward, a greedy
    policy is likely to be in a loop, and to stay there unless most of its actions are random.

    The state is the action, its steps left, 1 in an episode that repeats or -1 in one that does
    not, and the steps since a reward. A mask may end a repeat early.
    """
    options = Choices(spaces)
    mean = sum(k * p for k, p in enumerate(schedules.hold_chances(settings.hold_steps), 1))

    def decide(now: Situation) -> Decision:
        held, left, kind, waited = tf.unstack(now.state, 4, axis=1)
        draw, length, coin = tf.unstack(uniform([3, tf.size(left)], now.seed), 3)
        kind = tf.where(tf.equal(kind, 0), tf.where(coin < 0.5, 1.0, -1.0), kind)
        length = tf.where(kind > 0, holding.steps(length, settings.hold_steps), 1.0)
        held, share = tf.cast(held, tf.int64), share_in(now)
        if settings.patience_steps:
            waited = tf.where(tf.equal(now.reward, 0), waited + 1, 0.0)
            lost = tf.clip_by_value(2 * (waited / settings.patience_steps - 1), 0, 1)
            share = tf.maximum(share, tf.where(kind < 0, _LOST * settings.epsilon_start * lost, 0))
        allowed = tf.cast(options.allowed(now.observation)[:, 0], tf.float32)
        goes_on = left * q_learning.value_of(allowed, held) > 0
        starts = draw < share / (share + tf.where(kind > 0, mean, 1.0) * (1 - share))
        other = tf.where(goes_on, held, options.at_random(now.observation, -1 - now.seed))
        left = tf.where(goes_on, left, tf.where(starts, length, 0.0))
        action = tf.where(left > 0, other, greedy(now).action)
        state = [tf.cast(action, tf.float32), tf.nn.relu(left - 1), kind, waited]
        return Decision(action, tf.stack(state, 1))

    return Behaviour(decide, 4)


def make_agent(settings: Settings, spaces: Spaces, policies: Policies, training: Training) -> Agent:
    online = policies.network
    (unrewarded,) = (each for each in policies.variables if each.name == f"{_UNREWARDED}:0")
    target = make_network(
        settings, spaces, training.seed, "target_q", policies.normalizer, trained=False
    )
    scale = RewardScale(settings.gamma, settings.n_step, training.replay_steps)
    head = heads.make(settings, spaces)

    def best(outputs: tf.Tensor, observation: Any) -> tf.Tensor:
        return q_learning.best_action(spaces, head.ranks(outputs), observation)

    def loss(batch: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """Z(o_tm1, a_tm1) <- r_t - k * gap_tm1 + discount_t * Z'(o_t, the best a_t)"""
        (_, _, _, o_tm1), (a_tm1, _, _), (_, r_t, discount_t, o_t) = batch
        z, both = categorical.support(), normalized.together(o_tm1, o_t)
        online_tm1, online_t = tf.split(online(both, training=True)[0], 2)
        if settings.advantage_learning:
            target_tm1, target_t = tf.split(target(both, training=True)[0], 2)
            highest, as_taken = (
                heads.value(head.logits(target_tm1, a)) for a in (best(target_tm1, o_tm1), a_tm1)
            )
            gap_tm1 = tf.nn.relu(highest - as_taken)
        else:
            target_t, gap_tm1 = target(both, training=True, half=1)[0], 0.0
        a_t = best(online_t if settings.double else target_t, o_t)
        p_t = tf.nn.softmax(head.logits(target_t, a_t))
        shift, factor = r_t - settings.advantage_learning * gap_tm1, settings.gamma * discount_t
        wanted = categorical.moved(p_t, shift, factor, on_cpu=training.on_cpu)
        taken = head.logits(online_tm1, a_tm1)
        q_tm1, projected = categorical.mean(taken, z), tf.reduce_sum(wanted * z, 1)
        weights = scale.weights(q_tm1, shift, factor * tf.reduce_sum(p_t * z, 1), projected)
        losses = weights * categorical.loss(wanted, taken)[0]
        if training.imitation_updates:
            preferences = q_learning.allowed_values(spaces, head.ranks(online_tm1) / _MARGIN, o_tm1)
            log_pi = q_learning.value_of(tf.nn.log_softmax(preferences), a_tm1)
            losses -= _MARGIN * imitation.weights(batch, training) * tf.maximum(log_pi, -1e3)
        return losses, tf.abs(projected - q_tm1)

    rate = training.falling_rate(settings.learning_rate, FINAL_RATE, settings.decay_updates)
    agent = q_learning.descend(loss, "td_error", settings, online, target, training, rate)

    def train(batch: Any, weights: tf.Tensor) -> Any:
        after = batch.next_time_step
        unrewarded.assign(unrewarded * _all_alike(after, weights, settings.gamma))
        after = after._replace(reward=scale(after.reward, after.discount, weights))
        return agent.train(batch._replace(next_time_step=after), weights)

    scaled = dataclasses.replace(
        agent,
        train=train,
        variables=[*agent.variables, *scale.variables],
        metrics={**agent.metrics, "reward_unit": lambda _: scale.unit()},
        single_steps=scale.single_steps,
        unit_variables=scale.variables,
    )
    return memory.over_sequences(scaled, settings, policies, training, rate)


def _all_alike(after: Any, weights: tf.Tensor, gamma: float) -> tf.Tensor:
    """1 if the same reward at every step, for ever, explains all the transitions, and else 0."""
    for_ever = after.reward / tf.maximum(1 - gamma * after.discount, 1e-6)
    for_ever, weights = of_all_devices(for_ever, weights)
    highest, minus_lowest = (
        tf.reduce_max(tf.where(weights > 0, each, tf.float32.min)) for each in (for_ever, -for_ever)
    )
    return tf.cast(highest + minus_lowest <= 1e-3 * tf.abs(highest), tf.float32)
