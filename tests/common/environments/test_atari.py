import importlib.util

import gymnasium
import numpy as np
import pytest

from common.assembly import layers, resuming
from common.base.errors import UsageError
from common.config import toml_text
from common.config.sections import Env
from common.config.stored import ExperimentRecord
from common.environments import factory, families
from common.specs.step_types import FIRST, LAST, MID
from tests.support import experiments
from tests.support.processes import SMALL, rows, sets, summary

ON_ATARI_PY = pytest.param(
    "gym:TetrisNoFrameskip-v4",
    marks=pytest.mark.skipif(
        not importlib.util.find_spec("atari_py"), reason="the atari-py extra is not installed"
    ),
)


def game(name, **kwargs):
    return factory.make(Env(name, kwargs))


def test_it_shows_what_gymnasiums_wrappers_show():
    ours = game("BreakoutNoFrameskip-v4", noop_max=0)
    theirs = gymnasium.wrappers.FrameStackObservation(
        gymnasium.wrappers.AtariPreprocessing(gymnasium.make("BreakoutNoFrameskip-v4"), 0), 4
    )
    np.testing.assert_array_equal(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    total = 0
    for action in np.random.default_rng(1).integers(4, size=2000):
        seen, expected = ours.step(action), theirs.step(action)
        assert seen[1:4] == expected[1:4]
        if seen[2]:  # At a game's end, Gymnasium's shows an earlier frame.
            break
        np.testing.assert_array_equal(seen[0], expected[0])
        total += seen[1]
    assert seen[2] and total > 0


@pytest.mark.parametrize(
    ("name", "sticky"),
    [
        ("ALE/Pong-v5", 0.25),
        ("pongnoframeskip-v4", 0),
        ("PongDeterministic-v4", 0),
        ("Pong-v0", 0.25),
    ],
)
def test_a_step_is_four_frames_whatever_the_id(name, sticky):
    env = game(name)
    env.reset()
    start = env.ale.getEpisodeFrameNumber()
    for _ in range(5):
        observation = env.step(0)[0]
    assert 1 <= start <= 30 and env.ale.getEpisodeFrameNumber() == start + 20
    assert (observation.shape, observation.dtype) == ((4, 84, 84), np.uint8)
    assert env.ale.getFloat("repeat_action_probability") == sticky


@pytest.mark.parametrize("name", ["ALE/Tetris-v5", ON_ATARI_PY])
def test_each_part_is_a_setting_and_a_seed_repeats_a_game(name):
    env = game(
        name,
        frameskip=3,
        screen_size=40,
        grayscale=False,
        frame_stack=2,
        noop_max=0,
        max_pool=False,
        repeat_action_probability=0.5,
        max_num_frames_per_episode=299,
        full_action_space=True,
    )

    def play(seed):
        env.reset(seed=seed)
        return [env.step(action % 5) for action in range(100)]

    first, again, other = (np.array([step[0] for step in play(seed)]) for seed in (0, 0, 1))
    assert first.shape == (100, 2, 40, 40, 3) and env.action_space.n == 18
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert [step[2:4] for step in play(0)] == [(False, False)] * 99 + [(False, True)]
    assert env.render().shape[1:] == (160, 3)


@pytest.mark.parametrize("ends_learning", [False, True])
def test_a_lost_life_stops_the_target_and_never_the_game(ends_learning):
    setting = f"env.kwargs.terminal_on_life_loss={ends_learning}"
    chosen = experiments.make("BreakoutNoFrameskip-v4", "dqn", setting, "env.info_keys=lives")
    envs = factory.make_batch(chosen.config.env, chosen.spaces, 1, 0)
    steps = [envs.reset()]
    while steps[-1].step_type[0] != LAST:
        steps.append(envs.step(np.array([1])))
    assert [step.step_type[0] for step in steps] == [FIRST, *[MID] * (len(steps) - 2), LAST]
    stops = [step.info[0, 0] for step in steps if not step.discount[0]]
    assert stops == ([4, 3, 2, 1, 0] if ends_learning else [0])


@pytest.mark.parametrize(
    ("name", "kwargs", "advice"),
    [
        ("ALE/Pnog-v5", {}, "Did you mean ALE/Pong-v5"),
        ("ALE/Pong-v5", {"frame_skip": 2}, "Did you mean frameskip"),
        ("ALE/Pong-v5", {"frameskip": 0}, "env.kwargs.frameskip must be at least 1"),
        ("ALE/Pong-v5", {"mode": 99}, r"must be one of \[0, 1\]"),
        ("gym:PongNoFrameskip-v4", {}, r"import_roms|\[atari-py\]"),
    ],
)
def test_a_slip_gets_advice(name, kwargs, advice):
    with pytest.raises(UsageError, match=advice):
        game(name, **kwargs)


def test_a_run_stored_before_the_protocol_keeps_its_raw_game():
    old = experiments.make("ALE/Pong-v5", "dqn", "env.raw=true")
    text = "format = 1\n" + old.config.to_toml().replace("raw = true\n", "").partition("\n")[2]
    assert "raw" not in toml_text.parse(text, "It")["env"]
    stored = ExperimentRecord(text, old.spaces, {}).read("a folder")
    resumed = resuming.resolve(layers.read(env="ALE/Pong-v5"), stored, {}, 60)
    assert resumed.spaces == old.spaces and old.spaces.observation.shape == (210, 160, 3)
    assert resumed.config.algorithm.reward_clipping is None
    assert families.preprocessing(resumed.config.env, resumed.spaces) == []


def test_a_users_own_id_and_ale_pys_own_settings_get_its_own_environment():
    gymnasium.register("MyPong-v0", "ale_py.env:AtariEnv", kwargs={"game": "pong"})
    assert game("MyPong-v0").observation_space.shape == (210, 160, 3)
    assert game("ALE/Pong-v5", obs_type="ram").observation_space.shape == (128,)


@pytest.mark.parametrize("name", ["ALE/SpaceInvaders-v5", ON_ATARI_PY])
def test_rainbow_trains_on_any_game_and_reports_frames_and_whole_scores(start, tmp_path, name):
    short = sets(
        f"env.id={name}",
        "env.kwargs={max_num_frames_per_episode = 800, screen_size = 42}",
        "algorithm.convolutions=small",
        "algorithm.eval_epsilon=1",
        "eval.max_episode_steps=200",
        "actor.num_envs=2",
        "stop.train_steps=32",
    )
    command = ["chorus", "train", "--preset=atari_rainbow", "--root_dir=run", *SMALL, *short]
    start(*command).ends_with(0)
    metrics = rows(tmp_path / "run")
    assert all(row["env_frames"] == 4 * row["env_steps"] for row in metrics)
    assert any(0 < row.get("importance_weight", 0) < 1 for row in metrics)
    # An invader is worth at least 5, so clipped rewards would sum to less.
    assert summary(tmp_path / "run")["eval_return"] >= (12 if "Invaders" in name else 0)


@pytest.mark.parametrize(
    ("assignments", "goal"),
    [
        (["env.id=ALE/Pong-v5"], 19.5),
        (["env.id=ALE/Breakout-v5"], "none"),
        (["stop.eval_return=300", "env.id=ALE/Breakout-v5"], 300),
    ],
)
def test_a_presets_goal_is_for_its_own_game(assignments, goal):
    assert layers.gather("pong_fast", assignments=assignments)["stop"]["eval_return"] == goal
