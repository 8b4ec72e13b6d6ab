"""Deep Q-learning, with double targets, a dueling head and n-step returns as options."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any, Literal

from common import algorithms
from common.settings import setting
from common.spaces import MASK, Discrete, Spaces

if TYPE_CHECKING:
    from common.models.policies import Policies


@dataclasses.dataclass(frozen=True)
class Settings(algorithms.Settings):
    double: bool = setting(True, "The online network picks the target's action.")
    dueling: bool = setting(False, "Split the output into a value and advantages.", fixed=True)
    target_update_period: int = setting(128, "Updates between target updates.", at_least=1)
    target_update_tau: float = setting(
        1.0, "How far the target moves each time; 1 is a hard update.", above=0, at_most=1
    )
    epsilon_start: float = setting(
        1.0, "The first chance of a random action.", at_least=0, at_most=1
    )
    epsilon_end: float = setting(0.05, "The last one.", at_least=0, at_most=1)
    epsilon_decay_steps: int = setting(
        20_000, "The run's steps over which it falls in a line.", at_least=1
    )
    gradient_clipping: float | None = setting(10.0, "The largest norm of a gradient.", above=0)
    reward_scale: float = setting(1.0, "Multiplies rewards, for learning only.", above=0)
    loss: Literal["squared", "huber"] = setting("squared", "The loss on the TD error.")
    optimizer: Literal["adam", "rmsprop", "sgd"] = setting(
        "adam", "`rmsprop` is centred, with decay 0.95.", fixed=True
    )

    def epsilon(self, env_steps: int) -> float:
        progress = min(1.0, env_steps / self.epsilon_decay_steps)
        return self.epsilon_start + progress * (self.epsilon_end - self.epsilon_start)


def make_q_network(
    settings: Settings, spaces: Spaces, seed: int, name: str, normalizer: Any = None
) -> Any:
    import tensorflow as tf

    from common.models import networks

    assert isinstance(spaces.action, Discrete)

    def dueling(outputs: tf.Tensor) -> tf.Tensor:
        value, advantages = outputs[:, :1], outputs[:, 1:]
        return value + advantages - tf.reduce_mean(advantages, axis=1, keepdims=True)

    outputs, head = spaces.action.n + settings.dueling, dueling if settings.dueling else tf.identity
    return networks.Network(settings, spaces, normalizer, outputs, head, seed, name)


def make_policies(settings: Settings, spaces: Spaces, seed: int) -> Policies:
    import tensorflow as tf

    from common.models import networks, policies
    from common.models.choices import Choices

    choices, normalizer = Choices(spaces), networks.make_normalizer(settings, spaces)
    q_network = make_q_network(settings, spaces, seed, "q", normalizer)
    epsilon = tf.Variable(settings.epsilon_start, trainable=False, name="epsilon")

    def greedy(observation: Any, _seed: tf.Tensor) -> tf.Tensor:
        q, _ = q_network(observation)
        return (
            tf.argmax(q, 1) if spaces.mask is None else choices.best(choices.scores(q, observation))
        )

    def epsilon_greedy(observation: Any, seed: tf.Tensor) -> tf.Tensor:
        best = greedy(observation, seed)
        explore, pick = tf.unstack(policies.uniform([2, tf.size(best)], seed))
        if spaces.mask is None:
            return tf.where(explore < epsilon, policies.choose(pick, choices.total), best)
        return tf.where(explore < epsilon, choices.at_random(observation, -1 - seed), best)

    return policies.Policies(
        variables=(*q_network.variables, epsilon, *normalizer.variables),
        policy=greedy,
        greedy=greedy,
        collect=epsilon_greedy,
        network=q_network,
        normalizer=normalizer,
        schedules=[(epsilon, settings.epsilon)],
    )


def make_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: algorithms.Training
) -> algorithms.Agent:
    import tensorflow as tf
    from tf_agents.agents.dqn import dqn_agent
    from tf_agents.utils import common as losses

    from common.models import optimizers, specs
    from common.models.choices import Choices

    def split(observation: Any) -> tuple[Any, tf.Tensor]:
        if isinstance(observation[MASK], tf.TensorSpec):  # The agent splits its spec too.
            return observation, observation[MASK]
        return observation, tf.cast(Choices(spaces).allowed(observation)[:, 0], tf.int32)

    optimizer = optimizers.make(
        settings.optimizer, settings.learning_rate, settings.gradient_clipping
    )
    agent = (dqn_agent.DdqnAgent if settings.double else dqn_agent.DqnAgent)(
        specs.time_step_spec(spaces),
        specs.action_spec(spaces),
        q_network=policies.network,
        target_q_network=make_q_network(
            settings, spaces, training.seed, "target_q", policies.normalizer
        ),
        observation_and_action_constraint_splitter=split if spaces.mask is not None else None,
        optimizer=optimizer,
        n_step_update=settings.n_step,
        target_update_tau=settings.target_update_tau,
        target_update_period=settings.target_update_period,
        td_errors_loss_fn=(
            losses.element_wise_huber_loss
            if settings.loss == "huber"
            else tf.math.squared_difference
        ),
        gamma=settings.gamma,
        reward_scale_factor=settings.reward_scale,
        debug_summaries=training.debug,
        summarize_grads_and_vars=training.debug,
        train_step_counter=training.train_step,
    )
    optimizers.build(optimizer, policies.network.trainable_variables)
    agent.initialize()
    return algorithms.Agent(
        agent.train,
        agent.variables,
        [optimizer],
        losses={"loss": lambda info: info.loss},
        metrics={"td_error": lambda info: tf.reduce_mean(tf.abs(info.extra.td_error))},
    )


ALGORITHM = algorithms.Algorithm(
    name="dqn",
    settings=Settings,
    action_spaces=(Discrete,),
    make_policies=make_policies,
    make_agent=make_agent,
    defaults={"algorithm": {"n_step": 3}, "actor": {"num_envs": 32}},
    slow_defaults={"replay": {"samples_per_insert": 128}},
)
