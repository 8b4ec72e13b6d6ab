import pytest

from common.bare import games
from tests.support.task_envs import Shifts


@pytest.mark.parametrize("bonus", [0, 10])
def test_a_reward_for_an_agent_that_has_left_gets_one_warning(said, bonus):
    class Pensions(Shifts):
        def step(self, actions):
            seen, rewards, *rest = super().step(actions)
            return seen, {"early": bonus} | rewards, *rest

    game = games._Together(Pensions())
    for _ in range(2):
        game.reset(0)
        while not game.is_last():
            game.step(0)
    assert said().count("after it had left") == bool(bonus)
