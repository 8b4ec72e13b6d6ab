import contextlib
import functools
import json
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

import chorus
from actor import players
from common.base.errors import UsageError
from common.portable import rules
from launch.episode_tools.recording import Recording
from launch.results import playing, scoring
from tests.launch.results import ruled_envs
from tests.support import archives, task_envs  # noqa: F401
from tests.support.processes import BIN

IMPORTS = f"--imports={ruled_envs.__file__}"
DEPOT = [IMPORTS, "--env=Depot-v0"]


@pytest.fixture(autouse=True)
def _own_rules(monkeypatch):
    monkeypatch.setattr(rules, "registered", dict(rules.registered))


@functools.cache
def experiment_in(env):
    return playing.without_run(env, [], 600)


def ruled(env, act):
    if act is None:
        return experiment_in(env), None
    chorus.register_rule("mine", act)
    return players.fitted(experiment_in(env), players.Rule("mine")), players.Rule("mine")


def returns(env, act, episodes=3, seed=0):
    experiment, rule = ruled(env, act)
    with contextlib.closing(scoring.Scorer(experiment, episodes, seed)) as scorer:
        return scorer.score(rule)["returns"]


def recorded(env, act, episodes, present=()):
    experiment, rule = ruled(env, act)
    with contextlib.closing(Recording(experiment, rule, episodes, 0, explore=False)) as recording:
        return list(recording.play(present))


class Smoothed:
    def reset(self):
        self.angle = 0.0

    def __call__(self, observation):
        self.angle = 0.5 * self.angle + observation[2]
        return int(self.angle > 0)


def test_a_rule_with_a_memory_scores_as_in_a_plain_loop():
    env, rule, expected = gymnasium.make("CartPole-v1"), Smoothed(), []
    for seed in range(7, 12):
        rule.reset()
        (observation, _), total, over = env.reset(seed=seed), 0, False
        while not over:
            observation, reward, over, _, _ = env.step(rule(observation))
            total += reward
        expected.append(total)
    assert returns("CartPole-v1", Smoothed(), 5, seed=7) == expected


def test_a_rule_sees_and_acts_in_the_environments_terms():
    assert returns("Depot-v0", ruled_envs.exact) == [3, 3, 3]


def test_a_rules_noise_is_fresh_repeatable_and_not_the_environments():
    def guess(observation):
        return np.random.randint(2)

    episodes = recorded("Coin-v0", guess, 10)
    assert all(0 < each.steps["action"].sum() < 20 for each in episodes)
    totals = [each.steps["reward"].sum() for each in episodes]
    assert 7 < np.mean(totals) < 13 and totals == returns("Coin-v0", guess, 10)


def test_random_play_does_not_draw_the_environments_numbers():
    assert 5 < sum(returns("OneToss-v0", None, 1, seed)[0] for seed in range(20)) < 15


def test_a_rule_plays_a_game_against_its_opponent():
    agents = set()

    def first_allowed(observation, action_mask, agent):
        agents.add(agent)
        return 1 + action_mask.argmax()

    assert set(returns("Nim-v0", first_allowed, 4)) <= {-1, 1} and len(agents) == 2


def with_load(load):
    return lambda observation, action_mask: {"dock": action_mask.argmax() - 1, "load": load}


@pytest.mark.parametrize(
    ("env", "act", "cause"),
    [
        ("Depot-v0", lambda o: o["stok"], r"KeyError: 'stok' \(.*test_rules.py, line \d+\)"),
        ("Depot-v0", lambda o: sys.exit(3), "raised SystemExit"),
        ("Depot-v0", lambda o, mask: 0, "could not be called.*may also take action_mask"),
        ("Depot-v0", lambda o: {"dock": 0, "load": 1}, r"mask \[.*\] forbids that"),
        ("Depot-v0", lambda o: {"dock": 2, "load": 1}, r"action\['dock'\] is 2, which is not in"),
        ("Depot-v0", lambda o: {"dock": 0}, "does not have the parts"),
        ("Depot-v0", lambda o: {"dock": 0, "load": 1, "tip": 1}, "does not have the parts"),
        ("Depot-v0", with_load(5.01), "holds 5.01, which is not from 0 to 5"),
        ("Depot-v0", with_load(np.nan), "holds nan"),
        ("Depot-v0", with_load([1, 2]), "has the shape"),
        ("Coin-v0", lambda o: None, "returned None"),
        ("Coin-v0", lambda o: -1, "must be from 0 to 1"),
        ("Coin-v0", lambda o: 0.5, "fractions"),
    ],
)
def test_a_rules_mistake_is_named_in_one_line(env, act, cause):
    with pytest.raises(UsageError, match=f"The rule mine .*{cause}") as error:
        recorded(env, act, 3)
    assert "\n" not in str(error.value) and len(str(error.value)) < 500


@pytest.mark.parametrize("name", ["best", "Random", "12", "a/b", "", None])
def test_a_name_that_policy_could_not_pick_is_refused(name):
    with pytest.raises(UsageError):
        chorus.register_rule(name, abs)


def test_recording_again_adds_what_is_missing_or_what_a_changed_rule_plays():
    present = {each.id for each in recorded("Depot-v0", with_load(1), 2)}
    assert len(recorded("Depot-v0", with_load(1), 3, present)) == 1
    assert len(recorded("Depot-v0", with_load(2), 3, present)) == 3


def test_rules_run_in_the_environments_python(start, tmp_path):
    there = [*DEPOT, f"--env_python={sys.executable}"]
    command = start("chorus", "collect", *there, "--policy=abroad", "--episodes=2", "--output=logs")
    command.ends_with(0, "6 steps, mean return 3")
    for each in archives.read(tmp_path / "logs"):
        docks, loads = each.steps["action"][:-1].T
        assert docks.tolist() == each.steps["observation/action_mask"][:-1].argmax(1).tolist()
        assert loads.tolist() == each.steps["observation/observation/stock"][:-1, 0].tolist()
    start("chorus", "eval", *there, "--policy=broken").refuses("raised KeyError: 'stok'")


@pytest.mark.slow
def test_two_lambdas_are_compared_as_two_rules():
    result = chorus.compare([with_load(0), with_load(2.5)], ruled_envs.Depot, episodes=30)
    assert [each["name"] for each in result.policies] == ["lambda 2", "lambda"]
    assert str(result).endswith("lambda 2 is better than lambda.")


@pytest.mark.slow
def test_scoring_a_rule_needs_no_tensorflow():
    words = [sys.executable, "-X", "importtime", BIN / "chorus", "eval", *DEPOT, "--policy=exact"]
    done = subprocess.run([*words, "--json"], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["returns"] == [3] * 20 and " tensorflow" not in done.stderr


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["eval", "--policy=exact"], "--env=ID with --policy"),
        (["eval", "--env=Depot-v0", "--policy=exakt"], "Did you mean exact?"),
        (["compare", "exact", "empty"], "Name one with --env"),
        (["compare", "exact", "exakt", "--env=Depot-v0"], "Did you mean exact?"),
        (["compare", "exact", "exact", "--env=Depot-v0"], "named twice"),
        (["compare", "exact", "--output=a.txt"], ".png"),
        (["compare"], "Name the runs"),
    ],
)
def test_a_wrong_command_is_refused(refused, words, phrase):
    refused(words, phrase)
