import contextlib
import ctypes.util
import importlib.util

import gymnasium
import numpy as np
import pytest

from common.base.errors import UsageError
from common.config.sections import Env
from common.environments import adapters, factory, families
from common.environments.vector_batch import VectorBatch
from common.specs.step_types import FIRST, LAST
from tests.support import experiments
from tests.support.processes import SMALL, sets, summary


def needs(library):
    return pytest.mark.skipif(
        not ctypes.util.find_library(library), reason=f"lib{library} is missing"
    )


PIXELS = sets("env.kwargs={pixels = true, action_repeat = 250, frame_stack = 2, size = 16}")


@pytest.mark.parametrize(
    ("env", "flags", "observation"),
    [
        ("LunarLander-v3", [], "Box((8,), float32)"),
        ("HalfCheetah-v5", [], "Box((17,), float64)"),
        ("gym:MountainCar-v0", [], "Box((2,), float32)"),
        ("bsuite:catch/0", [], "Box((10, 5), float32)"),
        ("dm_control:cartpole_swingup", [], "Dict('position': Box((3,), float64), 'velocity'"),
        pytest.param(
            "dm_control:cartpole-swingup", PIXELS, "Box((16, 16, 6), uint8)", marks=needs("EGL")
        ),
        pytest.param("procgen:bigfish", [], "Box((3, 64, 64), uint8)", marks=needs("Qt5Gui")),
    ],
)
def test_each_family_checks_and_trains(start, tmp_path, env, flags, observation):
    short = sets("actor.num_envs=2", "replay.min_size=20", "actor.initial_collect_steps=20")
    short += sets(
        "stop.train_steps=8", "eval.episodes=1", "eval.max_episode_steps=3", "replay.capacity=99"
    )
    experiment = [f"--env={env}", *SMALL, *short, *flags]
    start("chorus", "check", *experiment, "--seconds=0.1").ends_with(0, observation, "is ready")
    assert (
        "failed" not in start("chorus", "train", *experiment, "--root_dir=run").ends_with(0).output
    )
    assert summary(tmp_path / "run")["eval_return"] is not None


@pytest.mark.parametrize(
    ("env", "extra"),
    [
        ("LunarLander-v3", "box2d"),
        ("Hopper-v5", "mujoco"),
        ("dm_control:cheetah-run", "dm-control"),
        ("bsuite:catch/0", "bsuite"),
        ("procgen:coinrun", "procgen"),
        ("ALE/Pong-v5", "atari"),
        ("gym:PongNoFrameskip-v4", "atari-py"),
    ],
)
def test_a_missing_extra_gets_the_command_that_installs_it(monkeypatch, env, extra):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(UsageError, match=rf"pip install -c requirements.lock -e '\.\[{extra}\]'"):
        families.find(Env(env))


def test_the_native_cartpole_gives_what_gymnasiums_single_one_does():
    chosen = experiments.make("CartPole-v1", "dqn")
    envs = factory.make_batch(chosen.config.env, chosen.spaces, 4, 0, native=True)
    assert isinstance(envs, VectorBatch)
    step, ends = envs.reset(), []
    for _ in range(520):
        state = step.observation
        action = np.array([0, 1, *(state[2:] @ [0.1, 0.5, 10, 2] > 0)])  # Two of them balance.
        after = envs.step(action)
        for index in range(4):
            if step.step_type[index] == LAST:
                assert (after.step_type[index], after.reward[index]) == (FIRST, 0)
                continue
            single = gymnasium.envs.classic_control.CartPoleEnv()
            single.state = state[index]
            observation, reward, terminated, *_ = single.step(action[index])
            np.testing.assert_allclose(after.observation[index], observation, atol=1e-5)
            assert (after.reward[index], after.discount[index]) == (reward, not terminated)
            ends += [after.discount[index]] * int(after.step_type[index] == LAST)
        step = after
    assert ends.count(1) == 2 and ends.count(0) > 50  # Truncations, and falls.


@needs("Qt5Gui")
def test_the_native_procgen_starts_an_episode_on_the_step_after_the_last():
    chosen = experiments.make("procgen:bigfish", "ppo")
    with contextlib.closing(
        factory.make_batch(chosen.config.env, chosen.spaces, 2, 0, native=True)
    ) as envs:
        steps = [envs.reset()] + [envs.step(np.full(2, 7)) for _ in range(600)]
    types = np.array([step.step_type for step in steps])
    assert (types == LAST).any()
    np.testing.assert_array_equal(types[1:] == FIRST, types[:-1] == LAST)


@pytest.mark.parametrize(
    ("env", "steps", "discount"),
    [("gym:MountainCar-v0", 200, 1), ("bsuite:catch/0", 9, 0), ("gym:Pendulum-v1", 200, 1)],
)
def test_a_time_limit_is_a_truncation_and_an_ending_is_not(env, steps, discount):
    chosen = experiments.make(env, "random")
    envs = factory.make_batch(chosen.config.env, chosen.spaces, 1, 0)
    envs.reset()
    action = np.zeros((1, *chosen.spaces.action.shape), chosen.spaces.action.stored_dtype)
    last = [envs.step(action) for _ in range(steps)][-1]
    assert (last.step_type[0], last.discount[0]) == (LAST, discount)


def test_what_is_no_environment_is_refused():
    with pytest.raises(UsageError, match=r"is a dict\. Chorus takes"):
        adapters.adapt({})
