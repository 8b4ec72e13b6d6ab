"""Deep Q-learning, with double targets, a dueling head and n-step returns as options."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from common import algorithms, schedules
from common.settings import setting
from common.spaces import Discrete, Spaces

if TYPE_CHECKING:
    import tensorflow as tf

    from common.models.policies import Policies

_LADDER_POWER = 8


@dataclasses.dataclass(frozen=True)
class QSettings(algorithms.Settings):
    """What all Q-learners have."""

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
    epsilon_ladder: int = setting(
        0,
        "Rungs of Ape-X's ladder, from `epsilon_ladder_top` down to its eighth power, in place "
        "of `epsilon_end`. The run's environment i has rung i modulo this. 0 is no ladder.",
        at_least=0,
        at_most=65_536,
    )
    epsilon_ladder_top: float = setting(0.4, "The highest rung.", above=0, at_most=1)
    eval_epsilon: float = setting(
        0.0, "The chance of a random action in evaluations.", at_least=0, at_most=1
    )
    gradient_clipping: float | None = setting(10.0, "The largest norm of a gradient.", above=0)
    reward_scale: float = setting(1.0, "Multiplies rewards, for learning only.", above=0)
    optimizer: Literal["adam", "rmsprop", "sgd"] = setting(
        "adam", "`rmsprop` is centred, with decay 0.95.", fixed=True
    )
    optimizer_epsilon: float | None = setting(
        None,
        "Added to Adam's root, and under RMSProp's. `none` is 1e-7 and 1e-10.",
        above=0,
    )

    def rungs(self) -> np.ndarray:
        return self.epsilon_ladder_top ** np.linspace(1, _LADDER_POWER, self.epsilon_ladder)

    def epsilon(self, env_steps: int) -> float:
        """With a ladder, an environment's own stops falling when it reaches its rung."""
        end = float(self.rungs()[-1]) if self.epsilon_ladder else self.epsilon_end
        return schedules.linear(self.epsilon_start, end, self.epsilon_decay_steps, env_steps)


@dataclasses.dataclass(frozen=True)
class Settings(QSettings):
    loss: Literal["squared", "huber"] = setting("squared", "The loss on the TD error.")


def make_q_network(
    settings: QSettings,
    spaces: Spaces,
    seed: int,
    name: str,
    normalizer: Any = None,
    each: tuple[int, ...] = (),
) -> Any:
    """Its output is `[batch, actions, *each]`."""
    import tensorflow as tf

    from common.models import networks

    assert isinstance(spaces.action, Discrete)
    rows = spaces.action.n + settings.dueling

    def head(outputs: tf.Tensor) -> tf.Tensor:
        outputs = tf.reshape(outputs, [-1, rows, *each]) if each else outputs
        if not settings.dueling:
            return outputs
        value, advantages = outputs[:, :1], outputs[:, 1:]
        return value + advantages - tf.reduce_mean(advantages, axis=1, keepdims=True)

    return networks.Network(settings, spaces, normalizer, rows * math.prod(each), head, seed, name)


def best_action(spaces: Spaces, q: tf.Tensor, observation: Any) -> tf.Tensor:
    import tensorflow as tf

    from common.models.choices import Choices

    choices = Choices(spaces)
    return tf.argmax(q, 1) if spaces.mask is None else choices.best(choices.scores(q, observation))


def epsilon_greedy_policies(
    settings: QSettings,
    spaces: Spaces,
    network: Any,
    normalizer: Any,
    to_q: Callable[[tf.Tensor], tf.Tensor] = lambda outputs: outputs,
) -> Policies:
    import tensorflow as tf

    from common.models import policies
    from common.models.choices import Choices

    choices = Choices(spaces)
    epsilon = tf.Variable(settings.epsilon_start, trainable=False, name="epsilon")

    def greedy(observation: Any, _seed: tf.Tensor) -> tf.Tensor:
        return best_action(spaces, to_q(network(observation)[0]), observation)

    def explore(chance: Any, observation: Any, seed: tf.Tensor) -> tf.Tensor:
        best = greedy(observation, seed)
        draw, pick = tf.unstack(policies.uniform([2, tf.size(best)], seed))
        if spaces.mask is None:
            return tf.where(draw < chance, policies.choose(pick, choices.total), best)
        return tf.where(draw < chance, choices.at_random(observation, -1 - seed), best)

    def collect_from(first: int) -> policies.Act:
        def collect(observation: Any, seed: tf.Tensor) -> tf.Tensor:
            if not (size := settings.epsilon_ladder):
                return explore(epsilon, observation, seed)
            places = (first % size + tf.range(policies.batch_size(observation))) % size
            rungs = tf.gather(settings.rungs().astype(np.float32), places)
            return explore(tf.maximum(epsilon, rungs), observation, seed)

        return collect

    def nearly_greedy(observation: Any, seed: tf.Tensor) -> tf.Tensor:
        return explore(settings.eval_epsilon, observation, seed)

    return policies.Policies(
        variables=(*network.variables, epsilon, *normalizer.variables),
        policy=greedy,
        greedy=greedy,
        collect=collect_from(0),
        collect_from=collect_from,
        evaluation=nearly_greedy if settings.eval_epsilon else None,
        network=network,
        normalizer=normalizer,
        schedules=[(epsilon, settings.epsilon)],
    )


def make_policies(settings: Settings, spaces: Spaces, seed: int) -> Policies:
    from common.models import networks

    normalizer = networks.make_normalizer(settings, spaces)
    q_network = make_q_network(settings, spaces, seed, "q", normalizer)
    return epsilon_greedy_policies(settings, spaces, q_network, normalizer)


def make_optimizer(settings: QSettings, network: Any) -> Any:
    from common.models import optimizers

    optimizer = optimizers.make(
        settings.optimizer,
        settings.learning_rate,
        settings.gradient_clipping,
        settings.optimizer_epsilon,
    )
    optimizers.build(optimizer, network.trainable_variables)
    return optimizer


def make_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: algorithms.Training
) -> algorithms.Agent:
    import tensorflow as tf
    from tf_agents.agents.dqn import dqn_agent
    from tf_agents.utils import common as losses

    from common.models import specs

    class DqnAgent(dqn_agent.DqnAgent):
        """The stock one runs its target network twice, which only XLA would notice."""

        def _compute_next_q_values(self, next_time_steps: Any, info: Any) -> tf.Tensor:
            o_t = next_time_steps.observation
            q_t, _ = self._target_q_network(o_t)
            a_t = best_action(spaces, self._q_network(o_t)[0] if settings.double else q_t, o_t)
            return tf.stop_gradient(tf.gather(q_t, a_t, batch_dims=1))

    optimizer = make_optimizer(settings, policies.network)
    agent = DqnAgent(
        specs.time_step_spec(spaces),
        specs.action_spec(spaces),
        q_network=policies.network,
        target_q_network=make_q_network(
            settings, spaces, training.seed, "target_q", policies.normalizer
        ),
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
    agent.initialize()
    return algorithms.Agent(
        agent.train,
        agent.variables,
        [optimizer],
        losses={"loss": lambda info: info.loss},
        metrics={"td_error": lambda info: tf.reduce_mean(tf.abs(info.extra.td_error))},
        errors=lambda info: tf.abs(info.extra.td_error),
    )


ALGORITHM = algorithms.Algorithm(
    name="dqn",
    settings=Settings,
    action_spaces=(Discrete,),
    make_policies=make_policies,
    make_agent=make_agent,
    defaults={"algorithm": {"n_step": 3}, "actor": {"num_envs": 32}},
    slow_defaults={"replay": {"samples_per_insert": 128}},
    gives_errors=True,
)
