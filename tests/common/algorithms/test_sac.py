import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp

from common.algorithms.shared import soft_actor
from common.spaces import Box
from learner.training.trainer import Trainer
from tests.learner.training.test_fused import some_items
from tests.support import experiments

SMALL_CALL = ["algorithm.batch_size=16", "learner.updates_per_call=1", "learner.xla=false"]
SPACE = Box((2,), "float32", (0.0, -10.0), (4.0, 10.0))


def sample(mean, log_std):
    def actor(_):
        return (tf.constant([mean] * 500), tf.constant([log_std] * 500)), ()

    return soft_actor.sample(SPACE, actor, None, [1, 2])


def test_log_densities_match_tensorflow_probability():
    actions, log_pi = sample([0.3, -0.5], [-1.0, -0.5])
    normal = tfp.distributions.MultivariateNormalDiag([0.3, -0.5], np.exp(np.float32([-1.0, -0.5])))
    squashed = tfp.bijectors.Tanh()(normal)
    np.testing.assert_allclose(log_pi, squashed.log_prob((actions - [2, 0]) / [2, 10]), atol=1e-3)


def test_a_saturated_policy_stays_finite_and_in_bounds():
    actions, log_pi = sample([100.0, -100.0], [2.0, 2.0])
    assert np.isfinite(log_pi).all()
    assert np.unique(actions, axis=0).tolist() == [[4, -10]]


@pytest.mark.parametrize(
    ("step", "budget_used", "share"), [(50, 0.1, 0.65), (10, 0.5, 0.65), (900, 0.1, 0.3)]
)
def test_the_rate_falls_by_the_budget_or_by_the_most_updates_whichever_ends_first(
    step, budget_used, share
):
    own = "algorithm={recipe = 'normalized', most_decay_updates = 100, learning_rate = 1.0}"
    chosen = experiments.make("Pendulum-v1", "sac", own)
    trainer = experiments.trainer_with(chosen, {"train_step": step})
    trainer.follow_schedules(0, budget_used)
    assert float(trainer.agent.optimizers[0].learning_rate) == pytest.approx(share)


@pytest.mark.parametrize(
    ("name", "own"), [("sac_v1", []), ("pcl", []), ("sac", ["algorithm.cross_norm=true"])]
)
def test_the_relatives_train_a_shared_encoder_too(name, own):
    chosen = experiments.make(
        "Pendulum-v1", name, "algorithm.shared_encoder=true", *own, *SMALL_CALL
    )
    trainer = Trainer(chosen)
    before = trainer.state()
    trainer.train(some_items(chosen, trainer), 1)
    kernel = "agent/encoder/dense_0/kernel"
    assert not np.array_equal(trainer.state()[kernel], before[kernel])


def test_only_the_critics_train_the_shared_encoder():
    chosen = experiments.make("Pendulum-v1", "sac", "algorithm.shared_encoder=true", *SMALL_CALL)
    trainer = Trainer(chosen)
    fresh = trainer.state()

    def moved(start):
        trainer.restore(start)
        trainer.train(some_items(chosen, trainer), 1)
        changed = [k for k, v in trainer.state().items() if not np.array_equal(v, start[k])]
        return {name.split("/")[1] for name in changed if name.startswith("agent/")}

    assert {"encoder", "actor", "critic_1", "critic_2"} <= moved(fresh)
    blind = {k: v * 0 if "critic" in k and "kernel" in k else v for k, v in fresh.items()}
    assert {"encoder", "actor"} & moved(blind) == {"actor"}
