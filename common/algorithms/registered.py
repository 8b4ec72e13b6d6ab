"""The policies and the update of a TF-Agents agent that a user registered."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tf_agents import trajectories
from tf_agents.agents import TFAgent
from tf_agents.policies import greedy_policy

from common.algorithms.declaration import AlgorithmSettings
from common.algorithms.training import Agent, Training
from common.base import registry
from common.base.errors import UsageError
from common.models import networks, specs
from common.models.policies import Act, Policies, batch_size
from common.spaces import Spaces


def make_policies(settings: AlgorithmSettings, spaces: Spaces, seed: int) -> Policies:
    build = registry.algorithms[settings.name].build
    tf.keras.utils.set_random_seed(seed)
    # It travels with the weights, since an agent's exploration may depend on it.
    counter = tf.Variable(0, trainable=False, dtype=tf.int64, name="agent_train_step")
    normalizer = networks.make_normalizer(settings, spaces)
    raw = specs.observation_spec(spaces)
    seen = normalizer.spec(raw) if settings.normalize_observations else raw
    agent = build(trajectories.time_step_spec(seen), specs.action_spec(spaces), counter, settings)
    _check(agent, settings.name, masked=spaces.mask is not None)

    def acting(policy: Any) -> Act:
        def act(observation: Any, _seed: tf.Tensor) -> tf.Tensor:
            size = batch_size(observation)
            observation = (
                normalizer(observation) if settings.normalize_observations else observation
            )
            mid = tf.fill([size], trajectories.StepType.MID)
            step = trajectories.TimeStep(mid, tf.zeros([size]), tf.ones([size]), observation)
            return policy.action(step).action

        return act

    greedy = agent.policy
    if not isinstance(greedy, greedy_policy.GreedyPolicy):
        greedy = greedy_policy.GreedyPolicy(greedy)
    variables = [*agent.policy.variables(), *agent.collect_policy.variables(), counter]
    late: list[tf.Variable] = []

    def note(create: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
        late.append(create(**options))
        return late[-1]

    with tf.variable_creator_scope(note):  # Such as the state of DDPG's noise.
        zeros = tf.nest.map_structure(lambda spec: tf.zeros([1, *spec.shape], spec.dtype), raw)
        acting(agent.collect_policy)(zeros, None)
    return Policies(
        (*{id(each): each for each in variables}.values(), *normalizer.variables),
        policy=acting(agent.policy),
        greedy=acting(greedy),
        collect=acting(agent.collect_policy),
        network=agent,
        unshared=tuple(late),
        normalizer=normalizer,
    )


def _check(agent: Any, name: str, *, masked: bool) -> None:
    if not isinstance(agent, TFAgent):
        raise UsageError(f"The algorithm {name!r} must return a TFAgent, not {agent!r:.80}.")
    policy = agent.collect_policy
    if tf.nest.flatten([policy.policy_state_spec, policy.info_spec]):
        raise UsageError(
            f"The policy of {name!r} has state or policy_info, and a registered agent may have "
            "neither. Use a feed-forward, off-policy agent, or --algorithm=ppo."
        )
    if masked and policy.observation_and_action_constraint_splitter is None:
        raise UsageError(
            f"The environment masks its actions, and {name!r} would ignore that. Give the agent an "
            "observation_and_action_constraint_splitter."
        )
    if agent.train_sequence_length not in (2, None):
        raise UsageError(
            f"{name!r} trains on sequences of {agent.train_sequence_length}, and a registered "
            "agent gets single transitions. Leave its n_step_update at 1, and set algorithm.n_step."
        )


def make_agent(
    settings: AlgorithmSettings, spaces: Spaces, policies: Policies, training: Training
) -> Agent:
    agent = policies.network
    agent.initialize()

    def train(transition: trajectories.Transition, weights: tf.Tensor) -> Any:
        # Some agents ignore weights, so a row that holds no step is replaced by one that does.
        rows = tf.where(weights > 0, tf.range(tf.size(weights)), tf.argmax(weights, 0, tf.int32))
        now, (action, _, _), after = tf.nest.map_structure(lambda x: tf.gather(x, rows), transition)
        observations = now.observation, after.observation
        if settings.normalize_observations:
            observations = tuple(map(policies.normalizer, observations))
        both = [
            trajectories.Trajectory(
                step.step_type,
                observation,
                action,
                (),
                after.step_type,
                after.reward,
                after.discount,
            )
            for step, observation in zip((now, after), observations, strict=True)
        ]
        info = agent.train(tf.nest.map_structure(lambda *x: tf.stack(x, axis=1), *both), weights)
        training.train_step.assign_add(1)
        return info

    def rehearse() -> None:
        step, action = tf.nest.map_structure(
            lambda spec: tf.zeros([2, *spec.shape], spec.dtype),
            (specs.time_step_spec(spaces), specs.action_spec(spaces)),
        )
        train(trajectories.Transition(step, trajectories.PolicyStep(action), step), tf.zeros(2))

    # Optimisers make their slots at the first update, and a checkpoint needs them before that.
    kinds = (
        tf.keras.optimizers.Optimizer,
        tf.keras.optimizers.legacy.Optimizer,
        tf.compat.v1.train.Optimizer,
    )
    optimizers = [each for each in vars(agent).values() if isinstance(each, kinds)]
    variables = [*policies.variables, *agent.variables, training.train_step]
    before = [each.numpy() for each in variables]
    tf.distribute.get_strategy().run(rehearse)
    for variable, value in zip(variables, before, strict=True):
        variable.assign(value)
    for optimizer in optimizers:
        if hasattr(optimizer, "iterations"):
            optimizer.iterations.assign(0)
    return Agent(train, variables, optimizers, {"loss": lambda info: info.loss}, {})
