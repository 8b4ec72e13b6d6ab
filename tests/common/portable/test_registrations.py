import sys

import cloudpickle
import gymnasium
import pytest

from chorus import packing, registering
from common.portable import games, registrations, registries
from common.process import pickles
from tests.support import toy_envs


@pytest.fixture
def entry_point(monkeypatch):
    monkeypatch.setattr(registering, "calls", {})
    registering.register_environment("Moved-v0", toy_envs.Ring)
    return gymnasium.registry.pop("Moved-v0").entry_point


def test_a_pickle_that_names_modules_as_a_release_had_them_loads_and_is_no_change(entry_point):
    value = entry_point, games._Turn("first", 3, games.GOES_ON, {})
    with pytest.MonkeyPatch.context() as release:
        for module in (games, registries):
            name = module.__name__.replace("portable", "bare")
            release.setitem(sys.modules, name, module)
            release.setattr(module, "__name__", name)
        release.setattr(games._Turn, "__module__", games.__name__)
        stored = cloudpickle.dumps(value)
    assert b"common.bare.registries" in stored and b"common.bare.games" in stored

    make, turn = registrations.unpickle(stored, "It", packing.for_call("Moved-v0", {}, {}))
    assert make(states=5).observation_space.n == 5
    assert type(turn) is games._Turn and turn.observation == 3
    assert pickles.read(stored) == pickles.read(cloudpickle.dumps(value))
