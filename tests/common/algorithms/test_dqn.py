import numpy as np
import pytest
import tensorflow as tf

from actor.policy import BatchPolicy
from common.algorithms.dqn_classic import config as dqn
from common.algorithms.shared import q_learning
from common.wire.weights import Weights
from learner.training.trainer import Trainer
from tests.support import experiments

TINY = [
    "env.kwargs.states=2",
    "algorithm.hidden_sizes=[]",
    "algorithm.n_step=1",
    "algorithm.gamma=0.5",
    "algorithm.batch_size=1",
    "algorithm.optimizer=sgd",
    "algorithm.learning_rate=0.1",
    "algorithm.reward_scale=1",
    "algorithm.gradient_clipping=none",
    "learner.updates_per_call=1",
]
ONLINE, TARGET = [[1.0, 0.0], [2.0, 3.0]], [[0.0, 0.0], [8.0, 4.0]]  # Q[state][action]
# State 0, action 0, reward 2, state 1.
ROWS = [
    (np.int32, [0, 1]),
    (np.int64, [0, 1]),
    (np.int64, [0, 0]),
    (np.int32, [1, 1]),
    (np.float32, [2, 0]),
    (np.float32, [1, 1]),
]


def one_update(*assignments):
    trainer = Trainer(experiments.make("Ring-v0", "dqn", *TINY, *assignments))
    state = {name: np.zeros_like(value) for name, value in trainer.state().items()}
    trainer.restore(
        state | {"agent/q/dense_0/kernel": ONLINE, "agent/target_q/dense_0/kernel": TARGET}
    )
    metrics = trainer.train([tf.constant([values], dtype) for dtype, values in ROWS], 1)
    return metrics, trainer.state()


@pytest.mark.parametrize(
    ("assignments", "loss", "new_q"),
    [
        ([], 9.0, 1.6),  # The online network picks action 1: 2 + 0.5 * 4 - 1 = 3.
        (["algorithm.double=false"], 25.0, 2.0),  # 2 + 0.5 * 8 - 1 = 5.
        (["algorithm.loss=huber"], 2.5, 1.1),
        (["algorithm.reward_scale=2"], 25.0, 2.0),
        (["algorithm.gradient_clipping=2"], 9.0, 1.2),
    ],
)
def test_an_update_matches_the_one_worked_by_hand(assignments, loss, new_q):
    metrics, state = one_update(*assignments)
    assert metrics["loss"] == pytest.approx(loss)
    assert state["agent/q/dense_0/kernel"][0, 0] == pytest.approx(new_q)


@pytest.mark.parametrize(("period", "tau", "target"), [(2, 1, 8.0), (1, 1, 2.0), (1, 0.25, 6.5)])
def test_the_target_follows_hard_or_softly(period, tau, target):
    _, state = one_update(
        f"algorithm.target_update_period={period}", f"algorithm.target_update_tau={tau}"
    )
    assert state["agent/target_q/dense_0/kernel"][1, 0] == pytest.approx(target)


def test_a_dueling_head_adds_centred_advantages_to_the_value():
    chosen = experiments.make("Ring-v0", "dqn", *TINY, "algorithm.dueling=true")
    network = q_learning.make_network(chosen.config.algorithm, chosen.spaces, 0, "q")
    network.set_weights([np.array([[10, 1, 5], [0, 0, 0]]), np.zeros(3)])
    assert network(tf.constant([0], tf.int64))[0].numpy().tolist() == [[8, 12]]


def test_epsilon_falls_in_a_line_and_stays():
    settings = dqn.Settings(epsilon_start=1.0, epsilon_end=0.2, epsilon_decay_steps=100)
    assert [settings.epsilon(n, 0.9) for n in (0, 50, 100, 999)] == pytest.approx(
        [1, 0.6, 0.2, 0.2]
    )


def test_by_default_epsilon_falls_over_a_fifth_of_the_budget_or_20000_steps():
    moments = [(0, 0), (10, 0.1), (10, 0.2), (10_000, 0.01), (20_000, 0.01)]
    epsilons = [dqn.Settings(epsilon_end=0.2).epsilon(*each) for each in moments]
    assert epsilons == pytest.approx([1, 0.6, 0.2, 0.6, 0.2])


def test_rewards_are_clipped_for_learning():
    metrics, _ = one_update("algorithm.reward_clipping=1")
    assert metrics["loss"] == pytest.approx(4.0)  # 1 + 0.5 * 4 - 1 = 2.


def test_rmsprop_is_centred_with_epsilon_under_the_root():
    _, state = one_update("algorithm.optimizer=rmsprop", "algorithm.optimizer_epsilon=2.29")
    # The gradient is -6: the root is of 0.05 * 36 - (0.05 * 6)^2 + 2.29 = 4.
    assert state["agent/q/dense_0/kernel"][0, 0] == pytest.approx(1 + 0.1 * 6 / 2)
    slots = {name.rpartition("/")[2] for name in state if name.startswith("optimizer")}
    assert slots == {"iter", "rms", "mg"}  # What released checkpoints hold.


def test_the_ladder_is_apexs_and_each_environment_keeps_its_rung():
    chosen = experiments.make(
        "Ring-v0",
        "dqn",
        *TINY,
        "algorithm={epsilon_ladder = 8, epsilon_ladder_top = 0.8, eval_epsilon = 0.5}",
    )
    rungs = 0.8 ** (1 + 7 * np.arange(8) / 7)
    weights = Weights([np.float32(ONLINE), np.zeros(2, np.float32), np.float32(rungs[-1])], 0)
    assert chosen.config.algorithm.epsilon(10**9, 0) == pytest.approx(rungs[-1])

    def random_share(kind, first):
        policy = BatchPolicy(chosen, kind, 4, 0, first)
        policy.load(weights)
        return 2 * np.mean([policy(np.zeros(4, np.int64)) for _ in range(3000)], axis=0)

    assert random_share("collect", 0) == pytest.approx(rungs[:4], abs=0.05)
    assert random_share("collect", 14) == pytest.approx(rungs[[6, 7, 0, 1]], abs=0.05)
    assert random_share("evaluation", 0) == pytest.approx([0.5] * 4, abs=0.05)


def test_a_recurrent_update_skips_the_burn_in_and_cuts_its_targets_at_an_episodes_end():
    own = "algorithm={lstm_size = 1, burn_in = 1, unroll_steps = 3, n_step = 2}"
    chosen = experiments.make(
        "Ring-v0", "dqn", *TINY, own, "replay.prioritized=true", "learner.xla=false"
    )
    weights = {}
    for name, table in {"q": ONLINE, "target_q": [[8.0, 0.0], [8.0, 4.0]]}.items():
        # Gates that keep nothing: the output is 0 in state 0, and tanh(1) in state 1.
        weights[f"{name}/dense_0/kernel"] = [[50, -50, 0, 50], [50, -50, 50, 50]]
        weights[f"{name}/head/kernel"] = np.diff(table, axis=0) / np.tanh(1)
        weights[f"{name}/head/bias"] = table[0]
    trainer = experiments.trainer_with(chosen, weights)
    step_type, state, reward = [1, 1, 1, 2, 0, 1], [1, 0, 1, 0, 1, 1], [99, 2, 4, 0, 99, 99]
    items = experiments.columns(trainer, step_type, state, 0, 0, [*step_type[1:], 1], reward, 1)
    figures, errors = trainer.train_with_errors(trainer.stage(items), 1)
    # Row 1: 2 + 0.5 * 4 + 0.25 * 8 - 1 = 5. Row 2 is truncated: 4 + 0.5 * 8 - 2 = 6. Row 3 is none.
    assert figures["loss"] == pytest.approx((25 + 36) / 3, rel=1e-5)
    assert errors == pytest.approx([0.9 * 6 + 0.1 * 11 / 3], rel=1e-5)
