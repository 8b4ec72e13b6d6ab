import types

import numpy as np
import pytest

from common.environments import factory
from common.flows.parts.turn_writer import TurnWriter
from common.specs.rows import Row
from common.specs.step_types import FIRST, LAST
from tests.support import experiments


def episodes(env, turns, *assignments, action=0, stopped=True):
    """What a writer gets: for each agent's episode, its index and (seen, reward, discount)s."""
    chosen = experiments.make(env, "dqn", "actor.num_envs=2", *assignments)
    rows = []
    inner = types.SimpleNamespace(
        has_room=None,
        flush=None,
        write=lambda *given: rows.append(Row.between(*given[:3])),
        write_out=lambda *_: None,
    )
    writer, chosen_actions = TurnWriter(inner, chosen), np.full(2, action)
    envs = factory.make_batch(chosen.config.env, chosen.spaces, 2, 0)
    step = envs.reset()
    for _ in range(turns):
        writer.write(step, chosen_actions, step := envs.step(chosen_actions), {}, 0)
    if stopped:
        writer.write_out(step, chosen_actions, {})
    found = []
    for lane in range(2):
        for row in rows:
            agent, seen = (row.observation[k][lane].item() for k in ("agent_index", "observation"))
            if row.step_type[lane] == FIRST:
                found.append([agent])
            if row.step_type[lane] != LAST:
                assert agent == found[-1][0]
                found[-1].append((seen, row.reward[lane], row.discount[lane]))
            elif isinstance(found[-1][-1], tuple):
                found[-1].append(seen)  # The final observation.
    return sorted(found, key=str)


def test_a_reward_between_turns_belongs_to_the_last_move():
    first, second = [0, (3, 0, 1), (1, 1, 0), 0], [1, (2, -1, 0), 0]
    assert episodes("Nim-v0", 9, "env.kwargs.stones=3") == [first] * 4 + [second] * 4


def test_agents_that_join_and_leave_each_get_an_episode_with_its_own_kind_of_end():
    early = [0, (0, 0, 1), (1, 1, 0), 2]
    late = [1, (1, 11, 1), (2, 12, 1), (3, 13, 1), 4]
    always = [2, (0, 0, 1), (1, 1, 1), (2, 2, 1), (3, 3, 1), 4]
    assert episodes("Shifts-v0", 11, action=1) == [early] * 2 + [late] * 2 + [always] * 2


@pytest.mark.parametrize(
    ("limit", "hours"), [([], 149), (["env.kwargs.max_episode_steps=297"], 148)]
)
def test_a_long_game_is_cut_into_truncated_pieces_that_lose_no_move(limit, hours):
    found = episodes("Shifts-v0", 299, "env.kwargs.length=900", *limit)
    pieces = [each[1:] for each in found if each[0] == 2]
    moves = sorted(move for piece in pieces for move in piece[:-1])
    assert moves == [(hour, hour, 1) for hour in range(hours) for _ in range(2)]
    assert len(pieces) == 4 and all(piece[-1] == piece[-2][0] + 1 for piece in pieces)


def test_the_earlier_moves_of_an_agent_that_has_left_do_not_wait_for_the_games_end():
    found = episodes("Shifts-v0", 900, "env.kwargs.length=2000", stopped=False)
    assert [each for each in found if each[0] == 0] == [[0, (0, 10, 1), 1]] * 2
