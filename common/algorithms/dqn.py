"""Deep Q-learning, with double targets, a dueling head, n-step returns and an LSTM as options.

The recurrent loss is R2D2's (Kapturowski et al., 2019), without its rescaling of values. It is
written here because TF-Agents' has neither n-step returns nor a stored state.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any, Literal

from common import algorithms
from common.algorithms import _dqn_normalized, _dqn_quantile, _normalized, _recipes
from common.algorithms import _q_learning as q_learning
from common.base.errors import UsageError
from common.settings import setting
from common.spaces import Discrete, Spaces

if TYPE_CHECKING:
    import tensorflow as tf

    from common.models.policies import Policies

_LARGEST_ERRORS_SHARE = 0.9  # Of a sequence's priority. Its mean error is the rest.
_RECIPES = {"normalized": _dqn_normalized, "quantile": _dqn_quantile}


@dataclasses.dataclass(frozen=True)
class Settings(q_learning.QSettings):
    loss: Literal["squared", "huber"] = setting("squared", "The loss on the TD error.")
    lstm_size: int = algorithms.lstm_size()
    burn_in: int = setting(
        4,
        "With an LSTM, the steps at the start of each sequence that only bring its stored state "
        "up to date.",
        at_least=0,
        at_most=1000,
        fixed=True,
        in_weights=False,
    )
    unroll_steps: int = setting(
        16,
        "With an LSTM, the steps after the burn-in, which are trained on.",
        at_least=1,
        at_most=1000,
        fixed=True,
        in_weights=False,
    )
    recipe: Literal["classic", "normalized", "quantile"] = _recipes.recipe(
        " `quantile` predicts quantiles of returns, and an Atari game gets it by default."
    )
    hold_steps: int = _normalized.hold_steps()
    decay_updates: int = _recipes.decay_updates()
    advantage_learning: float = setting(
        0.0,
        "The share of an action's gap to the best one that is taken off its target. Wider gaps "
        "keep a greedy policy out of loops. 0 learns plain Q-values, as the `classic` recipe "
        "always does.",
        at_least=0,
        at_most=0.99,
    )

    def __post_init__(self) -> None:
        if self.lstm_size and self.recipe != "classic":
            raise UsageError("Only algorithm.recipe=classic takes an LSTM. Leave out one of them.")

    @property
    def sequence_length(self) -> int:
        return self.n_step + (self.burn_in + self.unroll_steps if self.lstm_size else 1)

    def td_loss(self, wanted: tf.Tensor, q: tf.Tensor) -> tf.Tensor:
        import tensorflow as tf
        from tf_agents.utils import common

        huber = self.loss == "huber"
        return (common.element_wise_huber_loss if huber else tf.math.squared_difference)(wanted, q)


def make_policies(settings: Settings, spaces: Spaces, seed: int) -> Policies:
    from common.models import networks, policies

    if settings.recipe in _RECIPES:
        return _RECIPES[settings.recipe].make_policies(settings, spaces, seed)
    normalizer = networks.make_normalizer(settings, spaces)

    def recurrent(now: policies.Situation) -> policies.Decision:
        q, state = network.step(now.observation, now.state)
        action = q_learning.best_action(spaces, q, now.observation)
        return policies.Decision(action, state, {algorithms.STATE: now.state})

    if settings.lstm_size:
        network = _make_recurrent_network(settings, spaces, seed, "q", normalizer)
        greedy = policies.Behaviour(recurrent, network.state_size)
    else:
        network = q_learning.make_network(settings, spaces, seed, "q", normalizer)
        greedy = q_learning.greedy_in(spaces, lambda observation: network(observation)[0])
    return q_learning.epsilon_greedy_policies(settings, spaces, network, normalizer, greedy)


def make_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: algorithms.Training
) -> algorithms.Agent:
    if settings.recipe in _RECIPES:
        return _RECIPES[settings.recipe].make_agent(settings, spaces, policies, training)
    make = _make_recurrent_agent if settings.lstm_size else _make_stock_agent
    return make(settings, spaces, policies, training)


def _make_stock_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: algorithms.Training
) -> algorithms.Agent:
    import tensorflow as tf
    from tf_agents.agents.dqn import dqn_agent

    from common.models import specs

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
            settings, spaces, training.seed, "target_q", policies.normalizer
        ),
        optimizer=optimizer,
        n_step_update=settings.n_step,
        target_update_tau=settings.target_update_tau,
        target_update_period=settings.target_update_period,
        td_errors_loss_fn=settings.td_loss,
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


def _make_recurrent_network(
    settings: Settings, spaces: Spaces, seed: int, name: str, normalizer: Any
) -> Any:
    from common.models.recurrent import SequenceNetwork

    width, head = q_learning.output_layer(settings, spaces)
    return SequenceNetwork(settings, spaces, normalizer, width, seed, name, head)


def _make_recurrent_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: algorithms.Training
) -> algorithms.Agent:
    import tensorflow as tf

    from common.models.recurrent import over_time

    online, burn_in = policies.network, settings.burn_in
    target = _make_recurrent_network(
        settings, spaces, training.seed, "target_q", policies.normalizer
    )

    def loss(batch: algorithms.Unroll) -> tuple[tf.Tensor, tf.Tensor]:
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
        losses = is_step * settings.td_loss(tf.stop_gradient(wanted), q_tm1)
        errors, share = is_step * tf.abs(wanted - q_tm1), _LARGEST_ERRORS_SHARE
        priority = share * tf.reduce_max(errors, 1) + (1 - share) * tf.reduce_mean(errors, 1)
        return tf.reduce_mean(losses, 1), priority

    agent = q_learning.descend(loss, "priority", settings, online, target, training)
    return dataclasses.replace(agent, unrolls=True)


def _defaults_with(given: Settings, task: algorithms.Task) -> dict[str, Any]:
    """With an LSTM, each step is trained on as often as without, though a sequence holds many."""
    if _dqn_quantile.applies(given, task):
        return _dqn_quantile.defaults(given, task)
    if _normalized.applies(given, task):
        return _dqn_normalized.defaults(given, task)
    if not given.lstm_size:
        return {}
    return {
        "algorithm": {"batch_size": 32},
        "replay": {"samples_per_insert": (128 if task.slow else 32) / given.unroll_steps},
        "learner": {"updates_per_call": 8},
    }


ALGORITHM = algorithms.Algorithm(
    name="dqn",
    settings=Settings,
    action_spaces=(Discrete,),
    make_policies=make_policies,
    make_agent=make_agent,
    defaults=q_learning.DEFAULTS,
    slow_defaults=q_learning.SLOW_DEFAULTS,
    defaults_with=_defaults_with,
    policy_info=algorithms.stored_state,
    gives_errors=True,
)
