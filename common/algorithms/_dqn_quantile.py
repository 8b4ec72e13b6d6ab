"""DQN's `quantile` recipe, which is made to learn Atari games from little computing.

It predicts quantiles of the return (Dabney et al., 2018), which need no range of values. An update
takes each observation through one network only, since convolutions are nearly all of its cost.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from common import algorithms
from common.algorithms import _q_learning as q_learning
from common.algorithms import _recipes
from common.spaces import Spaces

if TYPE_CHECKING:
    import tensorflow as tf

    from common.models.policies import Policies

QUANTILES = 16
_LARGEST_GAP = 1.0  # Or the values of actions that end a game would fall without a bound.
_BATCH, _SAMPLES_A_STEP = 64, 4


def make_policies(settings: Any, spaces: Spaces, seed: int) -> Policies:
    import tensorflow as tf

    from common.models import networks

    normalizer = networks.make_normalizer(settings, spaces)
    network = q_learning.make_network(settings, spaces, seed, "q", normalizer, (QUANTILES,))
    greedy = q_learning.greedy_in(spaces, lambda seen: tf.reduce_mean(network(seen)[0], 2))
    return q_learning.epsilon_greedy_policies(settings, spaces, network, normalizer, greedy)


def quantile_loss(wanted: tf.Tensor, z: tf.Tensor) -> tf.Tensor:
    """The `[batch]` quantile Huber loss of `z`, for draws `wanted`. Both are `[batch, n]`."""
    import tensorflow as tf

    tau = (np.arange(z.shape[1], dtype=np.float32)[:, None] + 0.5) / z.shape[1]
    error = tf.stop_gradient(wanted)[:, None, :] - z[:, :, None]
    pull = tf.stop_gradient(tf.clip_by_value(error, -1, 1))
    huber = pull * (error - pull / 2)
    return tf.reduce_sum(tf.reduce_mean(tf.where(error < 0, 1 - tau, tau) * huber, 2), 1)


def make_agent(
    settings: Any, spaces: Spaces, policies: Policies, training: algorithms.Training
) -> algorithms.Agent:
    import tensorflow as tf

    from common.models.categorical import of_action

    online = policies.network
    target = q_learning.make_network(
        settings, spaces, training.seed, "target_q", policies.normalizer, (QUANTILES,)
    )

    def loss(batch: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """Z(o_tm1, a_tm1) <- r_t - k * gap_tm1 + discount_t * Z'(o_t, the best a_t)"""
        (_, _, _, o_tm1), (a_tm1, _, _), (_, r_t, discount_t, o_t) = batch
        z_tm1, z_t = online(o_tm1, training=True)[0], target(o_t)[0]
        q_tm1 = tf.reduce_mean(z_tm1, 2)
        gap_tm1 = tf.minimum(q_learning.gap(spaces, q_tm1, o_tm1, a_tm1), _LARGEST_GAP)
        q_t = tf.reduce_mean(online(o_t)[0] if settings.double else z_t, 2)
        next_z = of_action(z_t, q_learning.best_action(spaces, q_t, o_t))
        shift = settings.reward_scale * r_t - settings.advantage_learning * gap_tm1
        wanted = shift[:, None] + settings.gamma * discount_t[:, None] * next_z
        taken = of_action(z_tm1, a_tm1)
        return quantile_loss(wanted, taken), tf.abs(tf.reduce_mean(wanted - taken, 1))

    rate = _recipes.learning_rate(settings, training.train_step)
    return q_learning.descend(loss, "td_error", settings, online, target, training, rate)


def applies(given: Any, task: algorithms.Task) -> bool:
    if "recipe" in task.given:
        return given.recipe == "quantile"
    return task.atari and not _recipes.needs_classic(given, task)


def defaults(given: Any, task: algorithms.Task) -> dict[str, Any]:
    """Its schedules fit within a short budget. A slow simulator's steps are used more often."""
    slow = task.slow and not task.atari
    samples = _SAMPLES_A_STEP * (_recipes.SLOW_SAMPLES if slow else 1)
    batch = given.batch_size if "batch_size" in task.given else _BATCH
    warm_up = _recipes.warm_up_steps(task, 10_000, slow=slow)
    own = {
        "recipe": "quantile",
        "convolutions": "motion",
        "hidden_sizes": [256],
        "double": False,
        "dueling": True,
        "n_step": 5,
        "batch_size": batch,
        "learning_rate": 5e-4,
        "decay_updates": _recipes.updates_in(task, batch, samples),
        "optimizer_epsilon": 1e-4,
        "advantage_learning": 0.7,
        "gradient_clipping": "none",
        "target_update_period": 200,
        "epsilon_end": 0.01,
        "epsilon_decay_steps": min(max(task.budget // 5, 1), 40_000),
    }
    made: dict[str, Any] = {
        "algorithm": own,
        "actor": {"initial_collect_steps": warm_up} | ({} if slow else {"num_envs": 16}),
        "replay": {"min_size": warm_up, "samples_per_insert": samples},
        "learner": {"updates_per_call": 8, "push_interval_seconds": 0.5},
    }
    if task.atari:
        own["eval_epsilon"] = 0.001  # A greedy policy may wait for ever to serve a ball.
        made["env"] = {"kwargs": {"terminal_on_life_loss": True}}
    return made
