import contextlib
import random
import time

import numpy as np
import pytest

import chorus
from actor.episodes import play
from common.base.errors import UsageError
from common.environments import factory, probe
from common.specs import actions
from common.specs.memory import Memory
from tests.support import experiments
from tests.support.task_envs import Nim, NimWithMaster, Shifts


def scored(env, act, episodes, *assignments):
    chosen = experiments.resolved(env, "dqn", *assignments)
    wrap = factory.scoring_wrap(chosen.config, chosen.spaces)
    envs = factory.make_batch(chosen.config.env, chosen.spaces, 2, 0, repeatable=True, wrap=wrap)
    with contextlib.closing(envs):
        played = play(
            envs, lambda seen, _: act(chosen.spaces, seen), episodes, 99, seeds=lambda n: [n, n + 1]
        )
    return played, played.info_means(chosen.config.env.info_keys)


def master(spaces, seen):
    return np.maximum(seen["observation"] % 3 - 1, 0)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_game_is_one_episode_with_a_return_for_each_agent(workers):
    played, info = scored("Shifts-v0", lambda _, s: s["agent_index"], 2, f"env.workers={workers}")
    assert info == {"agent_return.early": 21, "agent_return.late": 36, "agent_return.always": 46}
    assert played.returns == pytest.approx([103 / 3] * 2) and played.lengths == [9, 9]


def test_a_competitive_game_is_scored_from_each_seat_against_the_environments_opponent():
    played, info = scored("NimWithMaster-v0", master, 4)
    assert played.returns == [1, -1, 1, -1] and played.lengths == [3, 2, 3, 2]
    assert info == {"agent_return.first": 1, "agent_return.second": -1}


def test_without_an_opponent_of_its_own_the_others_play_at_random():
    _, info = scored("Nim-v0", master, 400, "env.kwargs.stones=4")
    assert info["agent_return.first"] == 1
    assert 0.3 < info["agent_return.second"] < 0.7  # It loses only to two right moves.


def test_a_game_that_ends_before_the_seats_turn_still_counts():
    assert scored("Nim-v0", master, 2, "env.kwargs.stones=1")[0].returns == [1, -1]


class WithDice(Nim):
    def opponent(self, agent, observation):
        return random.randint(1, min(2, observation["observation"]))


class WithHelper(Nim):
    def opponent(self, agent):
        raise AssertionError


@pytest.mark.parametrize("make", [WithDice, WithHelper])
def test_an_opponent_draws_anew_for_each_move_and_a_helper_of_its_name_is_none(make):
    chorus.register_environment("Game-v0", make)
    chosen, taken = experiments.resolved("Game-v0", "dqn", "env.kwargs.stones=9"), set()
    env = factory.prepared(factory.make(chosen.config.env), chosen.spaces, repeatable=True)
    env = factory.scoring_wrap(chosen.config, chosen.spaces)(env, None)
    for seed in range(0, 60, 2):
        env.reset(seed=seed)
        first, second = (env.step(1)[0]["observation"] for _ in range(2))
        taken.add((8 - first, first - 1 - second))
    assert taken == {(1, 1), (1, 2), (2, 1), (2, 2)}


def test_unseeded_games_take_each_seat_equally_often():
    chosen = experiments.resolved("NimWithMaster-v0", "dqn")
    wrap = factory.scoring_wrap(chosen.config, chosen.spaces)
    envs = factory.make_batch(chosen.config.env, chosen.spaces, 4, 0, wrap=wrap)
    seats = [envs.reset().observation["agent_index"].tolist() for _ in range(2)]
    assert seats == [[0, 1, 0, 1], [1, 0, 1, 0]]


class Endless(Shifts):
    def __init__(self):
        super().__init__(10**9)

    def step(self, actions):
        seen, _, *rest = super().step(actions)
        return seen, {"late": 1, "always": -1}, *rest


def test_an_endless_game_is_judged_by_its_start_and_ends_for_a_seat_that_has_left():
    chorus.register_environment("Game-v0", Endless)
    played, _ = scored("Game-v0", lambda _, s: s["agent_index"], 1, "eval.max_episode_steps=50")
    assert (played.returns, played.lengths) == ([0], [2])


class WinnerTakesAll(Nim):
    def _accumulate_rewards(self):
        self._cumulative_rewards = {agent: max(r, 0) for agent, r in self.rewards.items()}


class Team(Nim):
    def _accumulate_rewards(self):
        self._cumulative_rewards = dict.fromkeys(self.agents, self.rewards["first"])


@pytest.mark.parametrize(
    ("make", "competitive"), [(Nim, True), (WinnerTakesAll, True), (Team, False), (Shifts, False)]
)
@pytest.mark.usefixtures("unhurried")
def test_agents_compete_if_their_returns_cancel_unless_the_user_says_otherwise(make, competitive):
    chorus.register_environment("Game-v0", make)
    assert experiments.resolved("Game-v0", "dqn").config.env.competitive is competitive
    other = f"env.competitive={not competitive}".lower()
    assert experiments.resolved("Game-v0", "dqn", other).config.env.competitive is not competitive


class SlowNim(Nim):
    def step(self, action):
        time.sleep(600)


def test_a_game_too_slow_to_judge_is_refused_until_the_user_says(monkeypatch):
    monkeypatch.setattr(probe, "_LONGEST_STAGE_SECONDS", 0.5)
    chorus.register_environment("Game-v0", SlowNim)
    with pytest.raises(UsageError, match=r"Set env\.competitive=true if"):
        experiments.resolved("Game-v0", "dqn")
    assert experiments.resolved("Game-v0", "dqn", "env.competitive=true").config.env.competitive


@pytest.mark.parametrize(("held_up", "slow"), [([3], False), (range(0, 200, 2), True)])
@pytest.mark.usefixtures("unhurried")
def test_a_game_is_timed_by_its_usual_round(held_up, slow):
    class Pausing(Nim):
        turns = 0

        def step(self, action):
            self.turns += action is not None
            if self.turns in held_up:
                time.sleep(1 / len(held_up))
            super().step(action)

    chorus.register_environment("Game-v0", Pausing)
    assert experiments.resolved("Game-v0", "dqn", "env.competitive=true").config.env.slow is slow


@pytest.mark.parametrize(
    ("make", "games", "tolerance"),
    [(Nim, 256, 4), (Nim, 8, 0), (NimWithMaster, 256, 0), (Team, 256, 0)],
)
@pytest.mark.usefixtures("unhurried")
def test_only_a_close_score_against_random_play_gives_way_to_newer_weights(make, games, tolerance):
    chorus.register_environment("Game-v0", make)
    assert (
        experiments.resolved("Game-v0", "ppo", f"eval.episodes={games}").config.eval.tolerance
        == tolerance
    )


@pytest.mark.parametrize("said", ["none", "true"])
def test_a_board_gets_a_convolution_and_a_horizon_of_a_few_moves(unhurried, said):
    def settings_for(game):
        settings = ["env.slow=false", f"env.competitive={said}"]
        return experiments.resolved(f"pettingzoo:classic/{game}", "ppo", *settings).config.algorithm

    large, small = settings_for("connect_four-v3"), settings_for("tictactoe-v3")
    assert large.convolutions == "board" and 0.7 <= large.gamma <= 0.8
    assert (small.convolutions, small.gamma) == ("nature", 0.99)


def test_an_id_of_pettingzoo_takes_the_parallel_form_if_there_is_one():
    def at_random(spaces, seen):
        return actions.sample(spaces, seen, 2, np.random.default_rng(0))

    played, info = scored("pettingzoo:classic/tictactoe-v3", at_random, 2)
    assert set(played.returns) <= {-1, 0, 1} and len(info) == 2
    env = factory.make(experiments.make("pettingzoo:classic/rps-v2", "dqn").config.env)
    assert not env.turn_based


@pytest.mark.parametrize(
    ("env", "assignment", "phrase"),
    [
        ("Shifts-v0", "env.kwargs.odd=true", "dqn cannot act in .*Use --algorithm=ppo"),
        ("Nim-v0", "archive.uri=episodes", "episodes of one agent"),
        ("CartPole-v1", "env.competitive=true", "has one agent"),
        ("pettingzoo:tictactoe", "seed=0", "Did you mean classic/tictactoe-v3"),
    ],
)
def test_what_cannot_work_is_refused(env, assignment, phrase):
    with pytest.raises(UsageError, match=phrase):
        experiments.resolved(env, "dqn", assignment)


def test_each_agent_has_its_own_memory_until_its_game_ends():
    memory = Memory(experiments.make("Shifts-v0", "dqn").spaces, 2, 1)
    recalled = []
    for agents, starts in ([0, 2], [1, 1]), ([1, 2], [0, 0]), ([0, 2], [0, 0]), ([0, 2], [0, 1]):
        state = memory.recall([np.array(agents), None], np.array(starts, bool))
        recalled.append(state[:, 0].tolist())
        memory.keep(state + 1)
    assert recalled == [[0, 0], [0, 1], [1, 2], [2, 0]]
