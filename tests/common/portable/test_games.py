"""In either form, and under any limit, a game gives what PettingZoo's own loop gives."""

import collections
import contextlib
import dataclasses
import itertools
import types

import numpy as np
import pytest

import chorus
from actor.episodes import play
from common.config.sections import Env
from common.environments import factory
from common.flows.parts.turn_writer import TurnWriter
from common.portable import games, host, stub
from common.portable.wrappers import NOTES
from common.process import imports
from common.specs.rows import Row
from common.specs.step_types import LAST
from tests.support import experiments, other_packages
from tests.support import generated_games as generated
from tests.support.task_envs import Nim

FORMS = ["parallel", "pensions", "converted", "table"]
NO_LIMIT = 999


def expected(form, seed, limit):
    """PettingZoo's conversion cannot be truncated from outside, so its original stands in."""
    env = generated.make("parallel" if form == "converted" and limit < NO_LIMIT else form, seed)
    return (generated.aec_loop if hasattr(env, "last") else generated.parallel_loop)(env, limit)


def limits(form, seed):
    """A converted game can be compared with its original only between two rounds."""
    moves = expected(form, seed, NO_LIMIT).count()
    some = [1, *np.random.default_rng(seed).integers(1, moves + 1, 2).tolist(), moves]
    if form == "converted":
        some = [expected("parallel", seed, each).count() for each in some]
    return [*some, NO_LIMIT]


def experiment(form, seed, *assignments):
    settings = [f"env.kwargs.form='{form}'", f"env.kwargs.seed={seed}", "actor.num_envs=1"]
    return experiments.make("Generated-v0", "dqn", *settings, *assignments)


def act(seen, _=None):
    return np.array([generated.act(seen["observation"][0], seen["agent_index"][0])])


def written(chosen):
    """The moves that a writer gets from one game, and its return."""
    rows, moves = [], collections.defaultdict(list)
    inner = types.SimpleNamespace(has_room=None, flush=None, write_out=lambda *_: None)
    inner.write = lambda *step: rows.append(Row.between(*step[:3]))
    writer, total = TurnWriter(inner, chosen), 0.0
    with contextlib.closing(factory.make_batch(chosen.config.env, chosen.spaces, 1, 0)) as envs:
        step = envs.reset()
        while step.step_type[0] != LAST:
            writer.write(step, action := act(step.observation), step := envs.step(action), {}, 0)
            total += step.reward[0]
        writer.write_out(step, action, {})
    for row, after in itertools.pairwise(rows):
        if row.step_type[0] != LAST:
            seen = [each.observation["observation"].item() for each in (row, after)]
            agent = f"agent_{row.observation['agent_index'][0]}"
            moves[agent].append([seen[0], row.reward[0], not row.discount[0], seen[1]])
    return moves, total


def played(env):
    """Each agent's return, and the number of moves."""
    (seen, info), over, moves = env.reset(seed=0), [], 0
    while not any(over):
        moves += info[NOTES][games.TURN][games.FATE] == games.GOES_ON
        seen, _, *over, info = env.step(generated.act(seen["observation"], seen["agent_index"]))
    return {agent: total for agent, total in info[games.RETURNS].items() if total}, moves


def outcome(record):
    return {agent: total for agent, total in record.returns.items() if total}, record.count()


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("form", FORMS)
def test_the_moves_that_are_learnt_from_are_those_of_pettingzoos_loop(form, seed):
    for limit in limits(form, seed):
        chosen = experiment(form, seed, f"env.kwargs.max_episode_steps={limit}")
        record, (moves, total) = expected(form, seed, limit), written(chosen)
        assert moves == {agent: each for agent, each in record.moves.items() if each}
        assert total == pytest.approx(record.returns.total() / chosen.spaces.agent_count, abs=1e-4)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("form", FORMS)
def test_a_registered_limit_counts_moves_here_and_in_another_python(form, seed):
    kwargs = {"form": form, "seed": seed}
    for limit in limits(form, seed):
        chorus.register_environment("Limited-v0", generated.make, max_episode_steps=limit)
        here = factory.make(dataclasses.replace(Env("Limited-v0"), kwargs=kwargs))
        there, _ = host._make_registered(
            stub.Registered(generated.make, limit, None), kwargs, False
        )
        assert played(here) == played(there) == outcome(expected(form, seed, limit))
        assert here.spec.max_episode_steps == limit


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("form", FORMS)
def test_an_evaluations_limit_loses_no_reward_that_is_owed(form, seed):
    names = generated.make(form, seed).possible_agents
    chosen = experiment(form, seed, f"env.info_keys={[f'agent_return.{each}' for each in names]}")
    envs = factory.make_batch(chosen.config.env, chosen.spaces, 1, 0)
    for limit in limits(form, seed):
        record = expected(form, seed, limit)
        episodes = play(envs, act, 1, record.count())
        assert episodes.info[0].tolist() == [record.returns[each] for each in names]
        assert episodes.returns == pytest.approx([record.returns.total() / len(names)], abs=1e-4)
        assert episodes.lengths == [record.count()]
    assert not episodes.cut


@pytest.mark.parametrize("seed", range(8))
def test_a_games_two_forms_earn_the_same_under_any_limit(seed):
    first_round = expected("parallel", seed, 1).count()
    for limit in range(first_round, expected("parallel", seed, NO_LIMIT).count() + 2):
        spec = types.SimpleNamespace(max_episode_steps=limit)
        forms = [games.Game(generated.make(form, seed)) for form in ("parallel", "converted")]
        assert played(forms[0].limited(spec))[0] == played(forms[1].limited(spec))[0]


@pytest.mark.slow
def test_another_python_changes_nothing():
    imports.load([generated.__file__], str(other_packages.python()))
    for form in FORMS:
        limit = limits(form, 3)[1]
        moves, _ = written(experiment(form, 3, f"env.kwargs.max_episode_steps={limit}"))
        assert moves == {a: each for a, each in expected(form, 3, limit).moves.items() if each}


def test_an_id_of_pettingzoo_takes_a_limit():
    env = factory.make(Env("pettingzoo:classic/rps-v2", kwargs={"max_episode_steps": 4}))
    env.reset(seed=0)
    assert [env.step(0)[3] for _ in range(5)] == [False] * 4 + [True]


@pytest.mark.parametrize("keeps_rewards", [True, False])
def test_an_agent_that_is_removed_without_a_last_turn_is_paid_or_the_game_fails(keeps_rewards):
    class Abrupt(Nim):
        def step(self, action):
            super().step(action)
            if not self._stones:
                self.agents = []
                self._cumulative_rewards = self._cumulative_rewards if keeps_rewards else {}

    env = games.Game(Abrupt(stones=2))
    env.reset()
    env.step(1)
    if keeps_rewards:
        assert env.step(1)[4][games.RETURNS] == {"first": -1, "second": 1}
    else:
        with pytest.raises(ValueError, match="left before it had seen its last reward"):
            env.step(1)
