import numpy as np
import pytest

from actor.policy import BatchPolicy
from common.specs.step_types import FIRST, LAST, MID
from tests.support import experiments

TINY = [
    "algorithm={hidden_sizes = [], gamma = 0.5, batch_size = 2, learning_rate = 1e-9}",
    "learner={updates_per_call = 1, xla = false}",
    "replay.sequences_per_item=1",
]
# Reach-v0 acts in [1.1, 5.1]. A critic's kernel weighs the observation, and the scaled action.
ACTORS = {"actor/dense_0/bias": np.arctanh(0.25), "target_actor/dense_0/bias": np.arctanh(0.5)}
CRITICS = {
    "ddpg": {"critic": [1, 2], "target_critic": [2, 4]},
    "td3": {
        "critic_1": [1, 2],
        "critic_2": [0, 2],
        "target_critic_1": [2, 4],
        "target_critic_2": [1, 2],
    },
}


def make(name, *assignments):
    """One step: at 0.5, the scaled action 0.5 pays 2 and leads to 1. The other row is no step."""
    kernels = {f"{k}/dense_0/kernel": np.c_[v] for k, v in CRITICS[name].items()}
    chosen = experiments.make("Reach-v0", name, *TINY, *assignments)
    trainer = experiments.trainer_with(chosen, ACTORS | kernels)
    step_type = [[MID, MID], [LAST, FIRST]]
    return trainer, experiments.columns(trainer, step_type, [[0.5, 1], [9, 9]], 4.1, MID, 2, 1)


def test_ddpgs_losses_match_those_worked_by_hand():
    trainer, items = make("ddpg")
    figures = trainer.train(items, 1)
    # The target is 2 + 0.5 * (2 * 1 + 4 * 0.5) = 4, and the critic says 0.5 + 2 * 0.5 = 1.5.
    assert figures["critic_loss"] == pytest.approx(2.5**2 / 2, rel=1e-5)
    assert figures["actor_loss"] == pytest.approx(-(0.5 + 2 * 0.25) / 2, rel=1e-5)


@pytest.mark.parametrize(
    ("noise", "clip", "targets"),
    [
        (0, 0.5, [3]),  # The lower of the two target critics: 2 + 0.5 * (1 + 2 * 0.5).
        (1e9, 0.25, [2.75, 3.25]),  # The target's action is 0.5, less or plus 0.25.
        (1e9, 9, [1, 3.5]),  # It stays within the bounds, -1 and 1.
    ],
)
def test_td3s_critic_loss_matches_the_one_worked_by_hand(noise, clip, targets):
    own = f"algorithm={{target_noise = {noise}, target_noise_clip = {clip}}}"
    trainer, items = make("td3", own, "algorithm.target_update_tau=1e-9")
    losses = {round(trainer.train(items, 1)["critic_loss"], 3) for _ in range(8)}
    assert losses == {round(((y - 1.5) ** 2 + (y - 1) ** 2) / 2, 3) for y in targets}


def test_td3s_actor_and_targets_move_at_every_second_update():
    trainer, items = make("td3", "algorithm={actor_learning_rate = 0.1, target_update_tau = 1}")
    trainer.train(items, 1)
    assert [trainer.state()[f"agent/{k}"].item() for k in ACTORS] == pytest.approx(
        [*ACTORS.values()]
    )
    trainer.train(items, 1)  # Adam's first step is as long as its rate, and the critic rises.
    moved = [trainer.state()[f"agent/{k}"].item() for k in ACTORS]
    assert moved == pytest.approx([np.arctanh(0.25) + 0.1] * 2, rel=1e-4)


@pytest.mark.parametrize(("name", "kept"), [("ddpg", 0.85), ("td3", 0)])
def test_exploration_noise_is_scaled_to_the_bounds_and_lasts_one_episode_at_most(name, kept):
    chosen = experiments.make("Reach-v0", name, *TINY, "algorithm.exploration_noise=0.1")
    policy, seen = BatchPolicy(chosen, "collect", 4000, 0), np.zeros((4000, 1))
    policy.load(experiments.trainer_with(chosen, {}).weights())
    first = policy(seen)[:, 0] - 3.1
    second = policy(seen, np.repeat([MID, FIRST], 2000))[:, 0] - 3.1
    assert first.std() == pytest.approx(0.2, rel=0.05)
    slopes = [np.polyfit(x, y, 1)[0] for x, y in np.split(np.array([first, second]), 2, axis=1)]
    assert slopes == pytest.approx([kept, 0], abs=0.07)
