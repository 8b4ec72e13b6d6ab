import numpy as np
import pytest
from pettingzoo.utils import parallel_to_aec

import chorus
from common.base.errors import UsageError
from common.environments import competition, factory
from tests.support import experiments
from tests.support.generated_games import Duel

WINS, WITH_DRAWS = [[1, 0], [0, 1]], [[1, 0], [0, 1], [0, 0]]
# Each game's payoffs and their chances, and the right verdict. None where play cannot show it.
GAMES = {
    "wins": (WINS, [0.5, 0.5], True),
    "lopsided": (WINS, [0.97, 0.03], True),
    "draws pay nothing": (WITH_DRAWS, [0.2, 0.2, 0.6], True),
    "draws cost": ([[1, 0], [0, 1], [-4, -4]], [0.3, 0.3, 0.4], True),
    "league points": ([[3, 0], [0, 3], [1, 1]], [0.1, 0.1, 0.8], True),
    "one of four wins": ([*np.eye(4).tolist(), [0] * 4], [0.15] * 4 + [0.4], True),
    "three against one": ([[1, 1, 1, 0], [0, 0, 0, 1]], [0.5, 0.5], True),
    "team": ([[1, 1], [0, 0]], [0.1, 0.9], False),
    "team with shares": ([[2, 1], [1, 2], [0, 0], [3, 3]], [0.2, 0.2, 0.3, 0.3], False),
    "unrelated": ([*WITH_DRAWS, [1, 1]], [0.21, 0.21, 0.49, 0.09], False),
    "one side always wins": ([[1, 0]], [1.0], None),
    "always drawn": ([[0, 0]], [1.0], None),
}


def verdict(make):
    chorus.register_environment("Duel-v0", make)
    chosen = experiments.make("Duel-v0", "dqn")
    return competition.assess(factory.make(chosen.config.env), chosen.spaces)[0]


@pytest.fixture(autouse=True)
def _fewer_games(unhurried, monkeypatch):
    monkeypatch.setattr(competition, "_BATCHES", competition._BATCHES[:4])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", GAMES)
def test_neither_offset_nor_scale_nor_form_changes_the_verdict(name, seed):
    (payoffs, chances, right), random = GAMES[name], np.random.default_rng([seed, len(name)])
    scale = 10.0 ** random.integers(-4, 5) if seed else 1
    offset, wage = scale * random.normal(0, 50) * seed, scale * -0.7 * (seed == 2)
    form = parallel_to_aec if seed == 1 else lambda env: env
    assert verdict(lambda: form(Duel(scale * np.array(payoffs) + offset, chances, wage))) is right


def test_noise_in_the_payoffs_gives_the_right_verdict_or_none():
    assert verdict(lambda: Duel(WINS, [0.5, 0.5], noise=0.2)) is True
    assert verdict(lambda: Duel(WITH_DRAWS, [0.25, 0.25, 0.5], noise=0.05)) is not False


def test_agents_who_all_earn_as_they_go_do_not_compete():
    assert verdict(lambda: Duel([[0, 0, 0]], [1.0], wage=1.0)) is False


def test_a_game_that_play_cannot_judge_is_refused_with_the_setting_that_settles_it():
    chorus.register_environment("Duel-v0", lambda: Duel([[1, 0]], [1.0]))
    with pytest.raises(UsageError, match=r"Set env\.competitive=true if"):
        experiments.resolved("Duel-v0", "dqn")
    assert experiments.resolved("Duel-v0", "dqn", "env.competitive=false").spaces.agents
