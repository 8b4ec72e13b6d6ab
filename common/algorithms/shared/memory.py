"""An LSTM for an algorithm that learns from replay, whose networks take its output as more inputs.

They still see the observation, so a task loses nothing while the LSTM is untrained. Only the loss
of the values trains it.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tf_agents.agents.tf_agent import LossInfo

from common.algorithms.training import Agent, Training, Unroll
from common.base import seeds
from common.models import networks, optimizers
from common.models.policies import Behaviour, Decision, Policies, Remembered, Situation
from common.models.recurrent import SequenceNetwork, as_steps
from common.spaces import Spaces
from common.specs.rows import STATE


def remembering(settings: Any, spaces: Spaces, seed: int, policies: Policies) -> Policies:
    """With an `lstm_size`, the `policies` are those for `Remembered` observations."""
    if not (size := settings.lstm_size):
        return policies
    shallow, seed = dataclasses.replace(settings, hidden_sizes=(size,)), seeds.derive(seed, "lstm")
    lstm = SequenceNetwork(shallow, spaces, policies.normalizer, size, seed, "memory")

    def with_memory(inner: Behaviour) -> Behaviour:
        def decide(now: Situation) -> Decision:
            before, rest = now.state[:, : lstm.state_size], now.state[:, lstm.state_size :]
            memory, after = lstm.step(now.observation, before)
            seen = Remembered(now.observation, memory)
            decision = inner(now._replace(observation=seen, state=rest if inner.state_size else ()))
            state = tf.concat([after, decision.state], 1) if inner.state_size else after
            return Decision(decision.action, state, {STATE: before})

        return Behaviour(decide, lstm.state_size + inner.state_size)

    variables = (*policies.variables, *lstm.variables)
    return dataclasses.replace(policies.wrapped(with_memory), variables=variables, memory=lstm)


def over_sequences(
    agent: Agent, settings: Any, policies: Policies, training: Training, rate: Callable[[], Any]
) -> Agent:
    """Has `agent` train on each step of a sequence, after those of the burn-in."""
    if (lstm := policies.memory) is None:
        return agent
    burn_in, trained = settings.burn_in, lstm.trainable_variables
    adam = optimizers.make("adam", rate, settings.gradient_clipping)
    optimizers.build(adam, trained)
    loss_of_values = agent.losses.get("critic_loss", agent.losses["loss"])

    def train(batch: Unroll, weights: tf.Tensor) -> LossInfo:
        observation, info, (before, taken, after), is_step = tf.nest.map_structure(
            lambda field: field[:, burn_in:],
            (batch.rows.observation, batch.rows.policy_info, batch.transitions, batch.is_step),
        )
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(trained)
            seen = Remembered(observation, lstm.unroll(batch.rows, burn_in, training=True))
            o_tm1, info = tf.nest.map_structure(lambda x: x[:, : is_step.shape[1]], (seen, info))
            o_t = tf.nest.map_structure(
                lambda x: tf.gather(tf.stop_gradient(x), after.observation - burn_in, batch_dims=1),
                seen,
            )
            steps = batch.transitions._make(
                [
                    before._replace(observation=o_tm1),
                    taken._replace(info=info),
                    after._replace(observation=o_t),
                ]
            )
            result = agent.train(*as_steps((steps, is_step * weights[:, None])))
            loss = loss_of_values(result) + networks.penalty(lstm)
        optimizers.apply(adam, tape.gradient(loss, trained), trained, debug=training.debug)
        return result

    def errors(result: LossInfo) -> tf.Tensor:
        assert agent.errors is not None
        return tf.reduce_mean(tf.reshape(agent.errors(result), [-1, settings.unroll_steps]), 1)

    return dataclasses.replace(
        agent, train=train, optimizers=[*agent.optimizers, adam], errors=errors, unrolls=True
    )
