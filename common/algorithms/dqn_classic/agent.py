"""The policies and the update of DQN's `classic` recipe."""

import dataclasses
import functools
from typing import Any

import tensorflow as tf
from tf_agents.agents.dqn import dqn_agent
from tf_agents.utils import common

from common.algorithms.dqn_classic.config import Settings
from common.algorithms.shared import q_learning
from common.algorithms.training import Agent, Training, Unroll
from common.models import networks, specs
from common.models.policies import Behaviour, Decision, Policies, Situation
from common.models.recurrent import SequenceNetwork, over_time
from common.spaces import Spaces
from common.specs.rows import STATE

_LARGEST_ERRORS_SHARE = 0.9  # Of a sequence's priority. Its mean error is the rest.


def td_loss(settings: Settings, wanted: tf.Tensor, q: tf.Tensor) -> tf.Tensor:
    huber = settings.loss == "huber"
    return (common.element_wise_huber_loss if huber else tf.math.squared_difference)(wanted, q)


def make_policies(settings: Settings, spaces: Spaces, seed: int) -> Policies:
    normalizer = networks.make_normalizer(settings, spaces)

    def recurrent(now: Situation) -> Decision:
        q, state = network.step(now.observation, now.state)
        action = q_learning.best_action(spaces, q, now.observation)
        return Decision(action, state, {STATE: now.state})

    if settings.lstm_size:
        network = _make_recurrent_network(settings, spaces, seed, "q", normalizer)
        greedy = Behaviour(recurrent, network.state_size)
    else:
        network = q_learning.make_network(settings, spaces, seed, "q", normalizer)
        greedy = q_learning.greedy_in(spaces, lambda observation: network(observation)[0])
    return q_learning.epsilon_greedy_policies(settings, spaces, network, normalizer, greedy)


def make_agent(settings: Settings, spaces: Spaces, policies: Policies, training: Training) -> Agent:
    make = _make_recurrent_agent if settings.lstm_size else _make_stock_agent
    return make(settings, spaces, policies, training)


def _make_stock_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: Training
) -> Agent:
    class DqnAgent(dqn_agent.DqnAgent):
        """The stock one runs its target network twice, which only XLA would notice."""

        def _compute_next_q_values(self, next_time_steps: Any, info: Any) -> tf.Tensor:
            o_t = next_time_steps.observation
            q_t, _ = self._target_q_network(o_t)
            a_t = q_learning.best_action(
                spaces, self._q_network(o_t)[0] if settings.double else q_t, o_t
            )
            return tf.stop_gradient(tf.gather(q_t, a_t, batch_dims=1))

    optimizer = q_learning.make_optimizer(settings, policies.network)
    agent = DqnAgent(
        specs.time_step_spec(spaces),
        specs.action_spec(spaces),
        q_network=policies.network,
        target_q_network=q_learning.make_network(
            settings, spaces, training.seed, "target_q", policies.normalizer, trained=False
        ),
        optimizer=optimizer,
        n_step_update=settings.n_step,
        target_update_tau=settings.target_update_tau,
        target_update_period=settings.target_update_period,
        td_errors_loss_fn=functools.partial(td_loss, settings),
        gamma=settings.gamma,
        reward_scale_factor=settings.reward_scale,
        debug_summaries=training.debug,
        summarize_grads_and_vars=training.debug,
        train_step_counter=training.train_step,
    )
    agent.initialize()
    return Agent(
        agent.train,
        agent.variables,
        [optimizer],
        losses={"loss": lambda info: info.loss},
        metrics={"td_error": lambda info: tf.reduce_mean(tf.abs(info.extra.td_error))},
        errors=lambda info: tf.abs(info.extra.td_error),
    )


def _make_recurrent_network(
    settings: Settings,
    spaces: Spaces,
    seed: int,
    name: str,
    normalizer: Any,
    *,
    trained: bool = True,
) -> Any:
    width, head = q_learning.output_layer(settings, spaces)
    return SequenceNetwork(settings, spaces, normalizer, width, seed, name, head, trained=trained)


def _make_recurrent_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: Training
) -> Agent:
    online, burn_in = policies.network, settings.burn_in
    target = _make_recurrent_network(
        settings, spaces, training.seed, "target_q", policies.normalizer, trained=False
    )

    def loss(batch: Unroll) -> tuple[tf.Tensor, tf.Tensor]:
        q, q_target = (
            online.unroll(batch.rows, burn_in, training=True),
            target.unroll(batch.rows, burn_in),
        )
        observation, (_, taken, after), is_step = tf.nest.map_structure(
            lambda field: field[:, burn_in:],
            (batch.rows.observation, batch.transitions, batch.is_step),
        )
        best = over_time(
            lambda *each: q_learning.best_action(spaces, *each),
            q if settings.double else q_target,
            observation,
        )
        v = q_learning.value_of(q_target, best)
        v_t = tf.gather(v, after.observation - burn_in, batch_dims=1)
        wanted = settings.reward_scale * after.reward + settings.gamma * after.discount * v_t
        q_tm1 = q_learning.value_of(q[:, : settings.unroll_steps], taken.action)
        losses = is_step * td_loss(settings, tf.stop_gradient(wanted), q_tm1)
        errors, share = is_step * tf.abs(wanted - q_tm1), _LARGEST_ERRORS_SHARE
        priority = share * tf.reduce_max(errors, 1) + (1 - share) * tf.reduce_mean(errors, 1)
        return tf.reduce_mean(losses, 1), priority

    agent = q_learning.descend(loss, "priority", settings, online, target, training)
    return dataclasses.replace(agent, unrolls=True)
