import itertools

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents.agents.dqn import dqn_agent
from tf_agents.agents.sac import sac_agent
from tf_agents.policies import TFPolicy
from tf_agents.trajectories import PolicyStep, Trajectory
from tf_agents.utils import common

from common.algorithms.sac_classic import agent as sac
from common.algorithms.shared import q_learning
from common.base import seeds
from common.models import policies, specs
from common.models.networks import make_critics
from common.spaces import Box, Spaces
from learner.input import transitions
from learner.training.trainer import Diverged, Trainer
from tests.support import experiments

K, BATCH, PACK = 6, 16, 4
SHAPE = [
    f"learner.updates_per_call={K}",
    f"algorithm.batch_size={BATCH}",
    f"replay.sequences_per_item={PACK}",
    "algorithm.hidden_sizes=[16]",
    "algorithm.learning_rate=0.01",
    "algorithm.gamma=0.9",
    "algorithm.reward_scale=1",
]
ENVS = {"dqn": "CartPole-v1", "sac": "Pendulum-v1", "td3": "Pendulum-v1"}


def make(algorithm, *assignments, starts=0):
    chosen = experiments.make(ENVS[algorithm], algorithm, *SHAPE, *assignments)
    trainer = Trainer(chosen, starts=starts)
    trainer.compile()
    return chosen, trainer


def items_without_boundaries(trainer):
    random = np.random.default_rng(0)
    step_type, observation, action, _, reward, discount = trainer.item_specs
    actions = random.uniform(0, 2, action.shape).astype(action.dtype.as_numpy_dtype)
    mid = tf.ones(step_type.shape, tf.int32)
    floats = [tf.constant(random.normal(size=s.shape), tf.float32) for s in (observation, reward)]
    return [mid, floats[0], tf.constant(actions), mid, floats[1], tf.ones(discount.shape)]


def train_one_by_one(agent, items):
    sequences = transitions.unpack(Trajectory(*items[:3], (), *items[3:]), PACK)
    for k in range(K):
        agent.train(tf.nest.map_structure(lambda x, k=k: x[k * BATCH : (k + 1) * BATCH], sequences))


def copy_into(networks, trainer):
    state = trainer.state()
    for variable in itertools.chain(*(network.variables for network in networks)):
        variable.assign(state[f"agent/{variable.name[:-2]}"])


def assert_same_weights(networks, trainer, before):
    after = trainer.state()
    for variable in itertools.chain(*(network.variables for network in networks)):
        name = f"agent/{variable.name[:-2]}"
        assert not np.array_equal(before[name], after[name])
        np.testing.assert_allclose(after[name], variable.numpy(), atol=2e-5, err_msg=name)


@pytest.mark.parametrize("n_step", [1, 5])
def test_fused_dqn_updates_equal_stock_ones(n_step):
    assignments = [f"algorithm.n_step={n_step}", "algorithm.target_update_period=4"]
    chosen, trainer = make("dqn", *assignments, "algorithm.gradient_clipping=none")
    networks = [
        q_learning.make_network(chosen.config.algorithm, chosen.spaces, 0, n)
        for n in ("q", "target_q")
    ]
    stock = dqn_agent.DdqnAgent(
        specs.time_step_spec(chosen.spaces),
        specs.action_spec(chosen.spaces),
        networks[0],
        tf.keras.optimizers.legacy.Adam(0.01),
        target_q_network=networks[1],
        n_step_update=n_step,
        target_update_period=4,
        td_errors_loss_fn=common.element_wise_squared_loss,
        gamma=0.9,
        train_step_counter=tf.Variable(0, dtype=tf.int64),
    )
    copy_into(networks, trainer)
    before, items = trainer.state(), items_without_boundaries(trainer)
    trainer.train(items, K)
    train_one_by_one(stock, items)
    assert_same_weights(networks, trainer, before)


class GivenNoise(tfp.distributions.TransformedDistribution):
    noise = None

    def sample(self):
        return tf.tanh(self.distribution.mean() + self.distribution.stddev() * next(self.noise))


class SquashedPolicy(TFPolicy):
    """The textbook policy on TensorFlow Probability, for actions in [-1, 1]."""

    def __init__(self, time_step_spec, action_spec, actor_network, training):
        super().__init__(time_step_spec, action_spec)
        self._network = actor_network

    def _distribution(self, time_step, policy_state):
        (mean, log_std), _ = self._network(time_step.observation)
        normal = tfp.distributions.Independent(tfp.distributions.Normal(mean, tf.exp(log_std)), 1)
        return PolicyStep(GivenNoise(normal, tfp.bijectors.Tanh()), ())


def test_fused_sac_updates_equal_stock_ones_given_the_same_noise():
    chosen, trainer = make(
        "sac", "algorithm.n_step=1", "algorithm.target_update_tau=0.1", "algorithm.initial_alpha=1"
    )
    settings = chosen.config.algorithm
    # Chorus scales actions to [-1, 1] for critics and entropy, so the stock agent gets them so.
    unit = Spaces(chosen.spaces.observation, Box((1,), "float32", (-1,), (1,)))
    actor = sac.make_policies(settings, unit, 0).network
    online, targets = make_critics(settings, unit, 0, ["critic_1", "critic_2"], None)
    critics = [*online, *targets]
    stock = sac_agent.SacAgent(
        specs.time_step_spec(unit),
        specs.action_spec(unit),
        critics[0],
        actor,
        *(tf.keras.optimizers.legacy.Adam(0.01) for _ in range(3)),
        actor_policy_ctor=SquashedPolicy,
        critic_network_2=critics[1],
        target_critic_network=critics[2],
        target_critic_network_2=critics[3],
        target_update_tau=0.1,
        gamma=0.9,
        target_entropy=-1.0,
        train_step_counter=tf.Variable(0, dtype=tf.int64),
    )
    seed = seeds.derive(0, "learner", 0)
    # A seed gives other numbers under XLA than without it, so the noise is drawn there.
    draw = tf.function(lambda seed: policies.normal([BATCH, 1], seed), jit_compile=True)
    GivenNoise.noise = (draw(tf.constant([seed, n], tf.int64)) for n in itertools.count())
    copy_into([actor, *critics], trainer)
    before, items = trainer.state(), items_without_boundaries(trainer)
    trainer.train(items, K)
    train_one_by_one(stock, [*items[:2], items[2] / 2, *items[3:]])
    assert_same_weights([actor, *critics], trainer, before)
    assert trainer.state()["agent/initial_log_alpha"] == pytest.approx(
        stock._log_alpha.numpy(), abs=1e-5
    )


@pytest.mark.parametrize("algorithm", ["sac", "td3"])
def test_under_xla_noise_follows_the_seed_and_the_number_of_starts(algorithm):
    trainers = [
        make(algorithm, f"seed={seed}", starts=starts)[1]
        for seed, starts in [(1, 0), (2, 0), (1, 1)]
    ]
    start, items = trainers[0].state(), items_without_boundaries(trainers[0])

    def loss(trainer):
        trainer.restore(start)
        return trainer.train(items, K)["loss"]

    assert loss(trainers[0]) == loss(trainers[0])
    assert len({loss(trainer) for trainer in trainers}) == 3


@pytest.mark.parametrize("algorithm", ["dqn", "sac"])
def test_a_restored_trainer_goes_on_exactly_as_the_saved_one(algorithm):
    period = ["algorithm.target_update_period=4"] * (algorithm == "dqn")
    # Only XLA repeats itself to the last bit. TensorFlow's AddN starts from whichever of its inputs
    # is no longer in use, and so rounds by the timing of its threads.
    first, second = (make(algorithm, "learner.xla=true", *period)[1] for _ in range(2))
    items = items_without_boundaries(first)
    first.train(items, 5)
    second.restore(first.state())
    assert first.train(items, K) == second.train(items, K)
    np.testing.assert_equal(first.state(), second.state())
    assert second.weights().train_step == 5 + K


def test_a_restore_keeps_the_new_learning_rate():
    old = make("dqn", "learner.xla=false")[1]
    new = make("dqn", "learner.xla=false", "algorithm.learning_rate=1e-6")[1]
    new.restore(old.state())
    new.train(items_without_boundaries(new), 1)
    moved = np.abs(new.weights().variables[0] - old.weights().variables[0]).max()
    assert moved == pytest.approx(1e-6, rel=0.2)  # Adam's first step is as long as its rate.


@pytest.mark.parametrize("xla", ["true", "false"])
def test_divergence_is_an_error(xla):
    trainer = make("dqn", f"learner.xla={xla}", "algorithm.reward_scale=1e38")[1]
    with pytest.raises(Diverged):
        trainer.train(items_without_boundaries(trainer), K)
