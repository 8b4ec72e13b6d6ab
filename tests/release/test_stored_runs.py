"""What the release wrote opens whole and means the same, though every default has changed since."""

import json
import tomllib

import numpy as np
import pytest

import chorus
from common import config, settings
from common.algorithms import catalogue
from common.assembly import layers, resolving, resuming
from common.config import migrations, reading, toml_text
from common.environments.atari_protocol import Protocol
from common.storage.run_folder import RunFolder
from learner import checkpoints
from tests.release.write_runs import RUNS
from tests.support import changed_defaults
from tests.support.processes import ROOT, rows, sets, summary

FURTHER = sets("stop.train_steps=65")
NEVER_USED = {
    *("algorithm.n_step", "actor.initial_collect_steps", "learner.updates_per_call"),  # By ppo.
    *("replay.capacity", "replay.min_size", "replay.samples_per_insert"),
    *("eval.interval_env_steps", "stop.env_steps", "stop.episodes"),  # Offline.
}


def config_of(run):
    return tomllib.loads((run / "config.toml").read_text())


def assert_keeps(new, old, **changed):
    """`new` may have more keys, and lacks those that the run never used."""
    before, after = map(settings.flattened, (toml_text.merge(old, changed), new))
    assert before.keys() - after.keys() <= NEVER_USED
    kept = before.keys() & after.keys() - {"format"}
    assert {key: after[key] for key in kept} == {key: before[key] for key in kept}


def snapshot(run):
    return config_of(run), checkpoints.load(RunFolder(run)), rows(run)


def assert_went_on_by_one_update(run, before, **changed):
    (old_config, old, old_rows), (new_config, new, new_rows) = before, snapshot(run)
    assert_keeps(new_config, old_config, stop={"train_steps": 65}, **changed)
    assert new.progress.train_steps == 65 and new.progress.env_steps >= old.progress.env_steps
    assert new.progress.best.first.mean_return >= old.progress.best.mean_return
    assert new.variables.keys() == old.variables.keys()
    step = 4 * old_config["algorithm"]["learning_rate"]  # More than one of Adam's.
    for key in [key for key in old.variables if key.endswith("kernel") and "target" not in key]:
        np.testing.assert_allclose(new.variables[key], old.variables[key], atol=step, err_msg=key)
    assert new_rows[: len(old_rows)] == old_rows


@pytest.mark.parametrize("name", RUNS)
def test_each_flow_scores_the_same_and_resumes_by_its_own_command(later, release, tmp_path, name):
    run, flags = tmp_path / name, release["runs"][name].split()
    score = later(
        "chorus", "eval", f"--root_dir={name}", "--imports=bars.py", "--episodes=3", "--json"
    )
    returns = json.loads(score.ends_with(0).output)["returns"]
    assert returns == pytest.approx(release["returns"][name], rel=1e-3)
    before = snapshot(run)
    command = later("chorus", "train", *flags, f"--root_dir={name}", *FURTHER)
    assert "damaged" not in command.ends_with(0, "Resuming").output
    moved = {"dataset": {"uri": str(tmp_path / "episodes")}} if "dataset.uri" in str(flags) else {}
    assert_went_on_by_one_update(run, before, **moved)
    if name not in ("rollouts", "dataset"):
        assert "Restoring replay" in (run / "logs" / "server.log").read_text()
        assert rows(run)[-1]["replay_size"] >= before[2][-1]["replay_size"]


def test_a_run_resumes_by_hand(later, release, tmp_path, cluster):
    before = snapshot(tmp_path / "learner")
    own = ["--root_dir=server", f"--port={cluster.port}", "--interface=lo", "--await_farewell"]
    server = later("chorus-replay-server", *release["by_hand"].split(), *own, *FURTHER)
    later("chorus-actor", cluster.flag).says("Connected")
    later("chorus-learner", cluster.flag, "--root_dir=learner").ends_with(0, "Resuming")
    assert "Restoring replay" in server.output
    assert_went_on_by_one_update(tmp_path / "learner", before)


def test_a_sweep_goes_on_and_its_new_seed_has_the_settings_of_the_old(later, release, tmp_path):
    sweep = ["chorus", "sweep", *release["sweep"].split(), "--root_dir=sweep"]
    old, new = (tmp_path / "sweep" / "algorithm.gamma=0.9" / f"seed-{n}" for n in range(2))
    before = snapshot(old)
    later(*sweep).ends_with(0, "of which 1 are done")
    later(*sweep, *sets("algorithm.learning_rate=0.5")).refuses("another algorithm.learning_rate")
    later(*sweep, "--seeds=2", *FURTHER).ends_with(0, "2 of 2")
    assert_went_on_by_one_update(old, before)
    assert_keeps(config_of(new), config_of(old), seed=1)


def test_a_new_run_takes_the_networks_of_an_old_one(later, release, tmp_path):
    own = sets("stop={train_steps = 1}", "algorithm.learning_rate=1e-12", "eval.episodes=0")
    own += sets("replay.prioritized=false", "env.slow=false", "env.workers=0", "learner.xla=false")
    later(
        "chorus", "train", "--preset=cartpole_dqn", "--init_from=preset", "--root_dir=new", *own
    ).ends_with(0)
    old, new = (checkpoints.load(RunFolder(tmp_path / each)) for each in ("preset", "new"))
    key = "agent/q/dense_1/kernel"
    np.testing.assert_allclose(new.variables[key], old.variables[key], atol=1e-9)
    assert summary(tmp_path / "new")["train_steps"] == 1


def test_an_export_acts_as_its_run_does(release, tmp_path):
    exported, run = (chorus.load_policy(tmp_path / each) for each in ("export", "preset"))
    observations = np.random.default_rng(0).normal(0, 3, (30, 4))
    actions = [exported(each) for each in observations]
    assert actions == [run(each) for each in observations] and set(actions) == {0, 1}


@pytest.fixture
def changed(monkeypatch, tmp_path):
    changed_defaults.apply(monkeypatch.setattr, tmp_path)


def test_the_changed_defaults_do_reach_a_new_run(release, tmp_path, changed):
    old = RunFolder(tmp_path / "replay").stored_experiment().config
    own = [
        "replay.prioritized=false",
        "env={slow = false, isolated = false}",
        "algorithm.recipe=classic",
    ]
    new = resolving.resolve(layers.read(env="Pendulum-v1", assignments=own), {}, 60).config
    same = new.values().keys() - config.differences(old, new).keys()
    assert not same & {"algorithm.hidden_sizes", "algorithm.learning_rate", "actor.num_envs"}
    assert len(same) < len(new.values()) / 4


@pytest.mark.parametrize("recipe", catalogue.built_in(), ids=lambda each: each.title)
def test_they_reach_every_algorithm(recipe, monkeypatch, tmp_path):
    names = {"name": recipe.name} | ({"recipe": recipe.recipe} if recipe.recipe else {})

    def declared():
        return settings.flattened(reading.declared(reading.algorithm_in(names)))

    before = declared()
    changed_defaults.apply(monkeypatch.setattr, tmp_path)
    same = {key for key, value in declared().items() if value == before[key]}
    assert {key.rpartition(".")[2] for key in same} <= {"seed", *changed_defaults.NAMES}


FORMAT_1 = tomllib.loads((ROOT / "tests" / "data" / "format_1_defaults.toml").read_text())


@pytest.mark.parametrize("name", sorted(FORMAT_1.keys() - {"all"}))
def test_a_first_release_config_of_any_algorithm_takes_no_default_of_today(name):
    """A new setting needs a line in common/config/migrations.py."""
    old = toml_text.merge(FORMAT_1["all"], FORMAT_1[name])
    old = toml_text.merge(old, {"format": 1, "env": {"id": "A-v0"}, "algorithm": {"name": name}})
    migrated = migrations.of_run(old)
    chosen = reading.from_data(migrated)
    assert settings.flattened(migrated).keys() == chosen.values().keys() - {"seed"} | {"format"}
    assert chosen.algorithm.recipe in ("", "classic")


def test_a_run_resumes_by_a_command_that_a_new_run_is_refused(release, tmp_path, caplog):
    old = RunFolder(tmp_path / "rollouts").stored_experiment()
    given = layers.read(env="CartPole-v1", algorithm="ppo", assignments=["replay.capacity=5000"])
    assert resuming.resolve(given, old, {}, 60).config.replay == old.config.replay
    assert "replay.capacity cannot affect this run" in caplog.text


def test_the_atari_protocol_keeps_the_defaults_that_stored_runs_rely_on():
    values = list(settings.to_data(Protocol()).values())
    assert values == [4, True, 84, True, 4, 30, 0.25, 108_000, False, False, "none", "none"]


@pytest.mark.parametrize(
    ("run", "words", "ended_by", "expected"),
    [
        ("replay", ["stop.env_steps=5000"], "", {"env_steps": 5000}),
        ("replay", [], "", {"train_steps": 64}),
        ("preset", ["stop.seconds=9"], "", {"seconds": 9, "eval_return": 475, "env_steps": 10**6}),
        # The preset now says 2,000,000, which takes the place only of a limit that was reached.
        ("preset", ["stop.eval_return=9"], "stop.env_steps", {"eval_return": 9, "env_steps": 2e6}),
    ],
)
def test_stop_keys_that_are_given_replace_the_stored_ones(
    release, tmp_path, changed, run, words, ended_by, expected
):
    old = RunFolder(tmp_path / run).stored_experiment()
    task = {"preset": "cartpole_dqn"} if run == "preset" else {"env": "Pendulum-V1"}
    new = resuming.resolve(layers.read(**task, assignments=words), old, {}, 60, ended_by).config
    assert {k: v for k, v in vars(new.stop).items() if v is not None} == expected
    found = ("env.isolated", "eval.fresh_envs")  # The release did not look for these.
    assert all(key.startswith(("stop.", *found)) for key in config.differences(old.config, new))


def test_a_resume_says_where_it_keeps_what_the_command_would_not_give(release, tmp_path, caplog):
    old = RunFolder(tmp_path / "rollouts").stored_experiment()
    given = layers.read(env="CartPole-v1", algorithm="ppo", assignments=["actor.num_envs=32"])
    with caplog.at_level("INFO"):
        new = resuming.resolve(given, old, {}, 60).config
    assert "keeps its own algorithm.hidden_sizes=(8,)" in caplog.text
    assert (new.algorithm.rollouts, new.replay.sequences_per_item) == (32, 16)
