"""What the Q-learners share: their settings, epsilon-greedy policies and target networks."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from common import algorithms
from common.base import schedules
from common.settings import setting
from common.spaces import Discrete, Spaces

if TYPE_CHECKING:
    import tensorflow as tf

    from common.models.policies import Behaviour, Policies, Situation

DEFAULTS: dict[str, Any] = {"algorithm": {"n_step": 3}, "actor": {"num_envs": 32}}
SLOW_DEFAULTS = {"replay": {"samples_per_insert": 128}}
_LADDER_POWER = 8


@dataclasses.dataclass(frozen=True)
class QSettings(algorithms.Settings):
    """What all Q-learners have."""

    double: bool = setting(
        True,
        "Double Q-learning: the online network picks the next action, and the target network "
        "gives its value.",
    )
    dueling: bool = setting(
        False, "Use a dueling head, which splits Q into a state value and advantages.", fixed=True
    )
    target_update_period: int = setting(
        128, "Updates between refreshes of the target network.", at_least=1
    )
    target_update_tau: float = setting(
        1.0,
        "The fraction of the way that the target network moves at each refresh. 1 copies the "
        "online network.",
        above=0,
        at_most=1,
    )
    epsilon_start: float = setting(
        1.0, "The initial chance of a random action (epsilon).", at_least=0, at_most=1
    )
    epsilon_end: float = setting(
        0.05, "The final chance of a random action.", at_least=0, at_most=1
    )
    epsilon_decay_steps: int = setting(
        20_000, "The environment steps over which epsilon falls linearly.", at_least=1
    )
    epsilon_ladder: int = setting(
        0,
        "Replaces `epsilon_end` with this many different values, as in Ape-X, from "
        "`epsilon_ladder_top` down to its eighth power. The run's environment i gets value i "
        "modulo this. 0 turns it off.",
        at_least=0,
        at_most=65_536,
    )
    epsilon_ladder_top: float = setting(
        0.4, "The largest epsilon in that ladder.", above=0, at_most=1
    )
    eval_epsilon: float = setting(
        0.0, "The chance of a random action in evaluations.", at_least=0, at_most=1
    )
    gradient_clipping: float | None = algorithms.gradient_clipping(10.0)
    reward_scale: float = algorithms.reward_scale()
    optimizer: Literal["adam", "rmsprop", "sgd"] = setting(
        "adam",
        "The optimiser. `rmsprop` is centred, with a decay of 0.95.",
        fixed=True,
        in_weights=False,
    )
    optimizer_epsilon: float | None = setting(
        None,
        "The small constant in the optimiser's denominator, outside the square root for Adam and "
        "inside it for RMSProp. `none` means 1e-7 for Adam and 1e-10 for RMSProp.",
        above=0,
    )

    def rungs(self) -> np.ndarray:
        return self.epsilon_ladder_top ** np.linspace(1, _LADDER_POWER, self.epsilon_ladder)

    def epsilon(self, env_steps: int) -> float:
        """With a ladder, an environment's own stops falling when it reaches its rung."""
        end = float(self.rungs()[-1]) if self.epsilon_ladder else self.epsilon_end
        return schedules.linear(self.epsilon_start, end, self.epsilon_decay_steps, env_steps)


def output_layer(
    settings: QSettings, spaces: Spaces, each: tuple[int, ...] = ()
) -> tuple[int, Callable[[tf.Tensor], tf.Tensor]]:
    """Its width, and the head that makes it `[..., actions, *each]`."""
    import tensorflow as tf

    assert isinstance(spaces.action, Discrete)
    rows, axis = spaces.action.n + settings.dueling, -1 - len(each)

    def head(outputs: tf.Tensor) -> tf.Tensor:
        outputs = tf.reshape(outputs, [-1, rows, *each]) if each else outputs
        if not settings.dueling:
            return outputs
        value, advantages = tf.split(outputs, [1, rows - 1], axis)
        return value + advantages - tf.reduce_mean(advantages, axis, keepdims=True)

    return rows * math.prod(each), head


def make_network(
    settings: QSettings,
    spaces: Spaces,
    seed: int,
    name: str,
    normalizer: Any = None,
    each: tuple[int, ...] = (),
    members: int = 0,
) -> Any:
    """Its output is `[batch, actions, *each]`, or `[batch, members, actions]`."""
    from common.models import networks

    width, head = output_layer(settings, spaces, each)
    return networks.Network(settings, spaces, normalizer, width, head, seed, name, members=members)


def allowed_values(spaces: Spaces, q: tf.Tensor, observation: Any) -> tf.Tensor:
    """`[batch, actions]` or `[batch, members, actions]`, with what a mask forbids far below."""
    import tensorflow as tf

    from common.models import choices

    if spaces.mask is None:
        return q
    allowed = choices.Choices(spaces).allowed(observation)
    return tf.where(allowed if q.shape.rank == 3 else allowed[:, 0], q, choices.FORBIDDEN)


def best_action(spaces: Spaces, q: tf.Tensor, observation: Any) -> tf.Tensor:
    import tensorflow as tf

    return tf.argmax(allowed_values(spaces, q, observation), q.shape.rank - 1)


def gap(spaces: Spaces, q: tf.Tensor, observation: Any, action: tf.Tensor) -> tf.Tensor:
    """How much worse `action` is than the best one, as in Bellemare et al. (2016)."""
    import tensorflow as tf

    best = tf.reduce_max(allowed_values(spaces, q, observation), 1)
    return tf.nn.relu(best - value_of(q, action))


def value_of(q: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
    """`[..., actions]` values at `[...]` actions. The gradient of a gather would be a scatter."""
    import tensorflow as tf

    return tf.reduce_sum(q * tf.one_hot(action, q.shape[-1]), axis=-1)


def greedy_in(spaces: Spaces, values: Callable[[Any], tf.Tensor]) -> Behaviour:
    from common.models.policies import Behaviour

    return Behaviour.of(
        lambda observation, _: best_action(spaces, values(observation), observation)
    )


def epsilon_greedy_policies(
    settings: QSettings,
    spaces: Spaces,
    network: Any,
    normalizer: Any,
    greedy: Behaviour,
    exploring: Behaviour | None = None,
) -> Policies:
    """Collects with `exploring`, or else `greedy`, and now and then at random."""
    import tensorflow as tf

    from common.models import policies
    from common.models.choices import Choices

    choices = Choices(spaces)
    epsilon = tf.Variable(settings.epsilon_start, trainable=False, name="epsilon")

    def dithered(inner: Behaviour, chance: Callable[[policies.Situation], Any]) -> Behaviour:
        def decide(now: policies.Situation) -> policies.Decision:
            decision = inner(now)
            draw, pick = tf.unstack(policies.uniform([2, tf.size(decision.action)], now.seed))
            if spaces.mask is None:
                other = policies.choose(pick, choices.total)
            else:
                other = choices.at_random(now.observation, -1 - now.seed)
            return decision._replace(action=tf.where(draw < chance(now), other, decision.action))

        return policies.Behaviour(decide, inner.state_size)

    return policies.Policies(
        variables=(*network.variables, epsilon, *normalizer.variables),
        policy=greedy,
        greedy=greedy,
        collect=dithered(exploring or greedy, lambda now: own_epsilon(settings, epsilon, now)),
        evaluation=dithered(greedy, lambda _: settings.eval_epsilon)
        if settings.eval_epsilon
        else None,
        network=network,
        normalizer=normalizer,
        schedules=[(epsilon, settings.epsilon)],
    )


def categorical_policies(
    settings: QSettings, spaces: Spaces, seed: int, atoms: int, support: Callable[[], tf.Tensor]
) -> Policies:
    """Epsilon-greedy in the means of a network's distributions over `support()`."""
    from common.models import categorical, networks

    normalizer = networks.make_normalizer(settings, spaces)
    network = make_network(settings, spaces, seed, "q", normalizer, (atoms,))
    greedy = greedy_in(spaces, lambda seen: categorical.mean(network(seen)[0], support()))
    return epsilon_greedy_policies(settings, spaces, network, normalizer, greedy)


def own_epsilon(settings: QSettings, epsilon: tf.Variable, now: Situation) -> tf.Tensor:
    """That of each environment in the batch."""
    import tensorflow as tf

    from common.models import policies

    if not (size := settings.epsilon_ladder):
        return epsilon
    places = (now.first % size + tf.range(policies.batch_size(now.observation))) % size
    return tf.maximum(epsilon, tf.gather(settings.rungs().astype(np.float32), places))


def make_optimizer(settings: QSettings, network: Any, rate: Any = None) -> Any:
    from common.models import optimizers

    optimizer = optimizers.make(
        settings.optimizer,
        rate or settings.learning_rate,
        settings.gradient_clipping,
        settings.optimizer_epsilon,
    )
    optimizers.build(optimizer, network.trainable_variables)
    return optimizer


def descend(
    loss: Callable[[Any], tuple[tf.Tensor, tf.Tensor]],
    figure: str,
    settings: QSettings,
    online: Any,
    target: Any,
    training: algorithms.Training,
    rate: Callable[[], tf.Tensor] | None = None,
) -> algorithms.Agent:
    """The agent that lowers `loss` in `online`, which `target` follows.

    `loss` takes a batch to each sequence's loss and its error, whose mean is logged as `figure`.
    `rate` gives a learning rate that changes.
    """
    import tensorflow as tf
    from tf_agents.agents.tf_agent import LossInfo

    from common.models import networks, optimizers

    optimizer, trained = make_optimizer(settings, online, rate), online.trainable_variables
    follow = optimizers.follower(
        online.variables,
        target.variables,
        settings.target_update_tau,
        settings.target_update_period,
    )

    def train(batch: Any, weights: tf.Tensor) -> LossInfo:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(trained)
            losses, errors = loss(batch)
            total = tf.nn.compute_average_loss(losses * weights) + networks.penalty(online)
        optimizers.apply(optimizer, tape.gradient(total, trained), trained, debug=training.debug)
        training.train_step.assign_add(1)
        follow()
        return LossInfo(total, errors)

    return algorithms.Agent(
        train,
        [*target.variables, *follow.variables, training.train_step],
        [optimizer],
        losses={"loss": lambda info: info.loss},
        metrics={figure: lambda info: tf.reduce_mean(info.extra)},
        errors=lambda info: info.extra,
    )
