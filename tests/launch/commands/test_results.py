"""chorus eval, export, plot and check."""

import contextlib
import json
import shutil
import subprocess
import sys
import sysconfig
import types
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from common.storage import atomic, metric_rows
from common.storage.run_folder import RunFolder
from launch.commands import check
from launch.diagnostics import random_play
from launch.results import curves, playing, scoring
from learner.training.trainer import Trainer
from tests.support import experiments
from tests.support.processes import CHEAP, CUES, SMALL, TOYS, sets, summary, train_steps, until

MASKED = ["--env=Cue-v0", CUES, *sets("env.kwargs={sees = 'dict', mask = 'info'}")]


@pytest.fixture(scope="module")
def run(start_for_module, shared):
    own = sets("stop.eval_return=2", "eval.episodes=40", "algorithm.normalize_observations=true")
    train = ["chorus", "train", *MASKED, *SMALL, *sets("algorithm.learning_rate=0.01"), *own]
    return shared("a $run$", lambda to: start_for_module(*train, f"--root_dir={to}").ends_with(0))


def test_eval_scores_seeded_episodes_and_films_one(start, run, tmp_path):
    def score(*flags):
        command = start("chorus", "eval", f"--root_dir={run}", CUES, "--json", *flags)
        return json.loads(command.ends_with(0).output)

    best = score("--episodes=7", "--video=films/a.gif")
    assert (best["policy"], best["mean_return"], best["returns"]) == ("best", 2, [2] * 7)
    assert Image.open(tmp_path / "films" / "a.gif").n_frames == 3
    untrained = score("--policy=0", "--episodes=70", "--seed=5", "--video=a.mp4")
    assert (tmp_path / "a.mp4").read_bytes()[4:8] == b"ftyp"
    assert (
        score("--policy=0", "--episodes=9", "--seed=50")["returns"] == untrained["returns"][45:54]
    )
    mean, error = np.mean(untrained["returns"]), np.std(untrained["returns"]) / 70**0.5
    assert error > 0
    assert untrained["interval"] == pytest.approx(
        [mean - 2 * error, mean + 2 * error], abs=error / 2
    )


def test_eval_scores_a_changed_environment(start, run):
    flags = [f"--root_dir={run}", CUES, "--json", "--episodes=3", *sets("env.kwargs.bonus=10")]
    assert json.loads(start("chorus", "eval", *flags).ends_with(0).output)["returns"] == [22] * 3


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["eval", "--policy=7", CUES], "It keeps: 0, "),
        (["eval", "--policy=worst", CUES], "best, latest or a train step"),
        (["eval"], "--imports"),
        (["eval", CUES, "--env=CartPole-v1"], "only in the spaces that it knows"),
        (["eval", CUES, "--set=env.kwargs.bonsu=1"], "does not take these env.kwargs"),
        (["eval", CUES, "--set=env.kwarg.bonus=1"], "Did you mean env.kwargs"),
        (["eval", CUES, "--set=algorithm.gamma=1"], "algorithm.gamma has no bearing"),
        (["eval", "--video=a.avi"], ".gif or .mp4"),
        (["eval", "--root_dir=nowhere"], "holds no run"),
        (["export", "--output=."], "is not empty"),
        (["plot", "--metrics=los"], "Did you mean loss"),
        (["plot", "--output=a.txt"], ".png"),
    ],
)
def test_a_wrong_flag_is_refused(start, run, flags, advice):
    start("chorus", flags[0], f"--root_dir={run}", *flags[1:]).refuses(advice)


PLAIN_TENSORFLOW = """
import importlib.util, sys
import numpy as np, tensorflow as tf
for name in ("tf_agents", "tensorflow_probability", "reverb", "chorus", "common", "gymnasium"):
    assert importlib.util.find_spec(name) is None, name
inputs = {
    "observation_Inner_cue__": np.array([0, 1, 2, 2]),
    "observation_a": np.ones((4, 2), np.float32),
    "action_mask": np.int8([[1, 1, 0], [0, 1, 1], [1, 0, 1], [0, 1, 0]]),
}
model = tf.saved_model.load("out")
served = model.signatures["serving_default"](**{k: tf.constant(v) for k, v in inputs.items()})
lite = tf.lite.Interpreter("out/policy.tflite").get_signature_runner()(**inputs)
print(served["action"].numpy().tolist(), lite["action"].tolist())
"""


def test_an_export_needs_only_tensorflow_and_tflite_agrees(start, run, tmp_path):
    start("chorus", "export", f"--root_dir={run}", "--output=out", "--policy=0").ends_with(0)
    command = start("chorus", "export", f"--root_dir={run}", "--output=out", "--tflite")
    command.ends_with(0, "takes action_mask: int8[batch, 3]", "returns action: int64[batch]")
    described = json.loads((tmp_path / "out" / "policy.json").read_text())
    assert described["inputs"]["observation_Inner_cue__"]["from"] == "observation['Inner']['cue/é']"
    packages = tmp_path / "packages"
    packages.mkdir()
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if not path.name.startswith(("tf_agents", "tensorflow_prob", "reverb", "gym", "chorus")):
            (packages / path.name).symlink_to(path)
    alone = [sys.executable, "-S", "-c", PLAIN_TENSORFLOW]
    done = subprocess.run(
        alone, cwd=tmp_path, env={"PYTHONPATH": packages}, capture_output=True, text=True
    )
    assert done.stdout.strip() == "[7, 8, 9, 8] [7, 8, 9, 8]", done.stderr


def test_follow_scores_every_checkpoint_and_ends_with_the_run(start, tmp_path):
    follower = start("chorus", "eval", "--root_dir=run", "--follow", "--json", "--episodes=2", TOYS)
    often = sets("publish.interval_seconds=0.5", "publish.keep=999", "stop.eval_return=none")
    train = ["chorus", "train", "--env=Paced-v0", TOYS, "--root_dir=run", *CHEAP, *often]
    command = start(*train)
    until(lambda: follower.output.count("returns") >= 2, lambda: follower.output)
    command.kill()
    until(lambda: not command.family())
    start(*train, *sets(f"stop.train_steps={train_steps(tmp_path / 'run') + 50}")).ends_with(0)
    lines = [line for line in follower.ends_with(0).output.splitlines() if "Waiting" not in line]
    steps = [json.loads(line)["train_steps"] for line in lines]
    assert steps == RunFolder(tmp_path / "run").policy_checkpoints.numbers()
    assert steps[-1] == summary(tmp_path / "run")["train_steps"]


def test_follow_retries_an_unfinished_checkpoint_and_names_what_it_skips(start, run, tmp_path):
    copy = RunFolder(shutil.copytree(run, tmp_path / "run"))
    series, ended = copy.policy_checkpoints, copy.summary.rename(tmp_path / "summary.json")
    last = series.numbers()[-1]
    atomic.remove(series.path(series.numbers()[-2]))
    manifest = (series.path(last) / atomic.MANIFEST).rename(tmp_path / "manifest")
    series.path(last + 1).mkdir()
    follower = start("chorus", "eval", "--root_dir=run", "--follow", CUES)
    with pytest.raises(AssertionError, match="still running"):
        follower.wait(4)
    manifest.rename(series.path(last) / atomic.MANIFEST)
    follower.says(f"At update {last:,}")
    ended.rename(copy.summary)
    follower.ends_with(0, "it was pruned", f"update {last + 1}: it is still not whole")


def test_plot_puts_seeds_together_and_tells_other_runs_apart(start, run, tmp_path):
    for name, (old, new) in {
        "a": ("", ""),
        "b": ("seed = 0", "seed = 1"),
        "c": ("gamma = 0.99", "gamma = 0.5"),
    }.items():
        config = shutil.copytree(run, tmp_path / "runs" / f"$x_{name}$") / "config.toml"
        config.write_text(config.read_text().replace(old, new))
    labels = "dqn on Cue-v0, gamma=0.99 (2 runs); dqn on Cue-v0, gamma=0.5"
    start("chorus", "plot", "runs", "--x=time", "--output=pictures/a.png").ends_with(0, labels)
    assert len(Image.open(tmp_path / "pictures" / "a.png").getcolors(1 << 24)) > 100


def test_a_band_spans_the_seeds_and_time_is_weighted_by_its_length():
    first = [
        {"x": 0, "y": 0, "wall_seconds": 1, "time/actor/wait": 1.0},
        {"x": 4, "y": 8, "wall_seconds": 4, "time/actor/policy": 1.0},
    ]
    runs = [
        curves.Run("a", {}, curves.columns(each))
        for each in (first, [{"x": 1, "y": 5}, {"x": 2, "y": 1}])
    ]
    places, values = curves.band(runs, "x", "y")
    assert (places.tolist(), values.tolist()) == ([1, 2, 4], [[2, 4, 8], [5, 1, 1]])
    assert curves.time_shares(runs[:1], "actor") == {"wait": 0.25, "policy": 0.75}


def test_check_notes_what_is_loose_and_fails_on_what_is_broken(start):
    check = ["chorus", "check", "--env=Numbered-v0", TOYS, "--seconds=0.3"]
    slow = sets("env.kwargs.delay=0.01", "env.slow=false")
    start(*check, *slow).ends_with(0, "reuses its", "env.slow=true", "normalised", "is ready")
    start("chorus", "check", *MASKED, "--seconds=0.1").ends_with(0, "masked by info", '["right"]')
    for fault, words in [
        ("raise", "fell over"),
        ("nan_observation", "NaN"),
        ("nan_reward", "finite"),
    ]:
        command = start(*check, *sets(f"env.kwargs.fault={fault}")).ends_with(1, words)
        assert "Traceback" not in command.output


def test_a_noisy_policys_score_does_not_depend_on_what_was_scored_before():
    chosen = experiments.make("CartPole-v1", "dqn", "algorithm.eval_epsilon=1")
    weights = Trainer(chosen).weights()
    with contextlib.closing(scoring.Scorer(chosen, 8, 0)) as scorer:
        assert scorer.score(weights) == scorer.score(weights)


def test_lines_that_are_no_rows_are_skipped():
    row = b'{"train_steps": 1, "env_steps": 2, "wall_seconds": 3, "loss": 4, "note": "x"}'
    bad = [b"[1]", b"7", b"null", b'"a"', b"{}", b'{"train_steps": "a"}', b"\xff", row[:20]]
    found = curves.columns(metric_rows.parse([*bad, row, b"\0\0" + row]))
    assert found["loss"].tolist() == [4, 4] and "note" not in found


def test_every_run_is_in_a_plot_whatever_settings_set_it_apart():
    settings = [{}, {"algorithm.recipe": "classic"}, {"a.seconds": 1}, {"b.seconds": 1}]
    for count in (2, 4):
        runs = [curves.Run(str(index), each, {}) for index, each in enumerate(settings[:count])]
        assert list(curves.grouped(runs).values()) == [[each] for each in runs]


def test_a_stop_condition_sets_runs_apart_only_where_a_sweep_varies_it(run):
    assert "stop.eval_return" not in curves.read(RunFolder(run)).settings
    assert curves.read(RunFolder(run), ["stop.eval_return"]).settings["stop.eval_return"] == 2


def test_a_run_that_scores_in_fresh_environments_does_so_after_another_change():
    own = experiments.resolved("CartPole-v1", "dqn", "eval.fresh_envs=true")
    run = types.SimpleNamespace(experiment=lambda: own)
    for change, fresh in [("eval.max_episode_steps=9", True), ("eval.fresh_envs=false", False)]:
        assert playing.for_scoring(run, None, [change], 600).config.eval.fresh_envs is fresh


@pytest.mark.parametrize("recipe", ["classic", "normalized"])
def test_check_suggests_a_reward_scale_only_to_a_recipe_that_uses_one(recipe):
    chosen = experiments.make("CartPole-v1", "dqn", f"algorithm.recipe={recipe}")
    lines = check._suggestions(chosen, random_play.Outcome(largest_reward=5000))
    assert any("reward_scale=0.0002" in each for each in lines) == (recipe == "classic")
