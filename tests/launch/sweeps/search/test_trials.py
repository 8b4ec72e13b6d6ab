"""The loop of a search, over real processes that write a known curve in place of training."""

import csv
import time
from pathlib import Path

import pytest

from common.assembly import resolving
from common.base.errors import ChorusError, UsageError
from common.config import toml_text
from common.storage.run_folder import RunFolder
from launch.commands import sweep
from launch.sweeps.search import plan, report, state, trials
from launch.sweeps.search.space import Interval
from tests.launch.sweeps.search.test_scores import write_returns, write_summary
from tests.support.processes import PATIENCE, TOYS, sets

RING = ["--env=Ring-v0", "--algorithm=dqn", TOYS, *sets("stop.env_steps=1000")]
RING += sets("eval.interval_env_steps=100")
GAMMA = "--search=algorithm.gamma=0..1"


@pytest.fixture
def planned(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)  # Restores the path, which --imports adds to.

    def planned(*flags):
        f = sweep.parse([*RING, "--parallel=1", f"--root_dir={tmp_path}", *flags])
        return plan.make(tmp_path, f)

    return planned


def scripted(arguments):
    """Trial 2 fails, trial 6 lags until it is stopped, and any other scores its own number."""
    flags = dict(each.split("=", 1) for each in arguments)
    path = Path(flags["--root_dir"])
    number = int(path.parent.name)
    if number == 2:
        raise ChorusError("=It diverged.")
    if number == 6:
        write_returns(path, {0: 0, 400: 0})
        try:
            time.sleep(PATIENCE)
        finally:
            (path / "saved").touch()
    write_summary(write_returns(path, {0: number, 1000: number}))


def test_a_search_goes_past_a_failure_prunes_cleanly_and_takes_more_trials(planned, tmp_path):
    first = planned(GAMMA, "--trials=6")
    trials.train(scripted, first, first.open_record())
    before = state.read(tmp_path).trials
    assert [trial.status for trial in before] == ["finished", "failed", *["finished"] * 3, "pruned"]
    assert (first.run_of(before[5]).folder.root / "saved").exists()
    for trial in before:
        given = toml_text.read_file(first.run_of(trial).folder.root / "logs" / "given.toml")
        assert given["algorithm"]["gamma"] == float(trial.values["algorithm.gamma"])

    more = planned(GAMMA, "--trials=7")
    trials.train(scripted, more, more.open_record())
    record = state.read(tmp_path)
    assert record.trials[:6] == before and report.trials(more, record).number == 7
    with open(tmp_path / "trials.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["score"] for row in rows] == ["1.0", "", "3.0", "4.0", "5.0", "", "7.0"]
    assert (rows[1]["failure"], rows[5]["pruned_at"]) == ("'=It diverged.", "40%")


def test_a_search_whose_trials_all_fail_names_the_cause(planned):
    def fail(_arguments):
        raise ChorusError("The simulator fell over.")

    search = planned(GAMMA, "--trials=3", "--parallel=2")
    trials.train(fail, search, record := search.open_record())
    assert [trial.status for trial in record.trials] == ["failed"] * 3
    with pytest.raises(ChorusError, match=r"Every trial failed.*fell over"):
        report.trials(search, record)


def test_a_folder_that_the_record_does_not_know_is_never_taken_for_a_trial(planned, tmp_path):
    search = planned(GAMMA)
    record = search.open_record()
    write_summary(write_returns(tmp_path / "trials" / "1" / "seed-0", {0: 99}))
    with pytest.raises(UsageError, match="Move it away"):
        trials.train(scripted, search, record)


def test_a_trial_that_ran_edited_code_gets_no_score(planned, tmp_path):
    search = planned(GAMMA, "--trials=1")

    def edited(arguments):
        scripted(arguments)
        folder = RunFolder(tmp_path / "trials" / "1" / "seed-0")
        folder.record(resolving.resolve(search.given([]), {"toy_envs": "another"}, PATIENCE))

    with pytest.raises(UsageError, match=r"\(toy_envs\) had changed"):
        trials.train(edited, search, search.open_record())
    assert state.read(tmp_path).trials[0].status == "running"


def test_a_range_takes_the_type_of_its_setting_and_a_small_space_limits_the_trials(planned):
    search = planned(GAMMA, "--search=algorithm.epsilon_decay_steps=log:1e3..1e5", "--seed=7")
    assert search.space == {
        "algorithm.epsilon_decay_steps": Interval(1000, 100_000, log=True, whole=True),
        "algorithm.gamma": Interval(0, 1, log=False, whole=False),
    }
    assert (search.trials, search.new_seeds) == (20, [8, 9, 10])
    shaped = ["--search=env.kwargs.steps=2..4", *sets("eval.env_kwargs.steps=3")]
    assert planned(*shaped, "--search=algorithm.double=true,false").trials == 6


def test_a_search_of_a_classic_setting_starts_from_the_classic_recipe(planned):
    search = planned("--search=algorithm.reward_scale=0.1..10")
    assert search.given([]).data["algorithm"]["recipe"] == "classic"


def test_another_search_in_the_same_folder_is_refused_by_name_and_nothing_is_lost(
    planned, tmp_path
):
    names = "--search=algorithm.name=dqn,ppo"
    planned(GAMMA, names).open_record()
    stored = (tmp_path / "search.json").read_bytes()
    reordered = "--search=algorithm.name=ppo,dqn"
    planned(reordered, GAMMA, "--trials=50", *sets("checkpoint.keep=3")).open_record()
    for flags, change in [
        ([names, "--search=algorithm.gamma=0.5..1"], "gamma is 0.5..1.0, but was 0.0..1.0"),
        ([names], "algorithm.gamma is left out"),
        ([names, GAMMA, *sets("stop.env_steps=2000")], "stop.env_steps is 2000, but was 1000"),
        ([names, GAMMA, "--seed=1"], "seed is 1, but was 0"),
        ([names, GAMMA, *sets("actor.num_envs=4")], "num_envs with algorithm.name=ppo"),
    ]:
        with pytest.raises(UsageError, match=change):
            planned(*flags).open_record()
    assert (tmp_path / "search.json").read_bytes() == stored


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("search.json", '{"format": 1, "tri', "is damaged"),
        ("search.json", '{"format": 2}', "newer Chorus"),
        ("trials/1/seed-0/sweep.json", "{}", "but no search.json"),
        ("run.json", "{}", "a single run"),
    ],
)
def test_a_folder_that_holds_no_whole_search_is_refused(planned, tmp_path, name, content, advice):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(content)
    with pytest.raises(UsageError, match=advice):
        planned(GAMMA)


def test_a_stored_search_goes_on_with_the_defaults_that_it_began_with(planned, tmp_path):
    record = planned(GAMMA).open_record()
    record.settings["actor.pull_interval_seconds"] = "0.75"
    state.write(tmp_path, record)
    search = planned(GAMMA)
    assert search.open_record() == record
    assert search.given([]).data["actor"]["pull_interval_seconds"] == 0.75
