"""A user's script. Its test puts it beside modules that are named like Chorus's packages."""

import pathlib
import sys
import warnings

import gymnasium
import my_env
import pytest
from learner.notes import NOTE

import actor
import chorus
import common
from launch import RATE
from replay_server import PORT

assert (actor.NAME, RATE, NOTE, PORT) == ("mine", 2, "mine", 3)
SMALL = {
    "env.slow": False,
    "algorithm.recipe": "classic",
    "algorithm.hidden_sizes": [16],
    "learner.xla": False,
    "metrics.interval_seconds": 0.2,
}
GIVEN = {"nothing": None, "pair": (1, 2), "by_number": {1: "a"}, "path": pathlib.Path("a")}
settings = SMALL | {
    "env.kwargs": GIVEN,
    "stop.env_steps": None,
    "env.info_keys": ["sum:costs.paid"],
}
seen = []


def make(**given):
    assert given == GIVEN, given
    return gymnasium.make("Shop-v0", price=common.PRICE)


def stop_when_scored(row):
    assert sys.modules["common"] is common
    seen.append(row)
    return row.get("eval_return") != 3 * common.PRICE


result = chorus.train(make, root_dir="run", settings=settings, callback=stop_when_scored)
assert (result.status, result.eval_return) == ("stopped", 15)
assert result.metrics[: len(seen)] == seen and seen[-1]["eval_return"] == 15
assert {row.get("eval_info/sum:costs.paid") for row in seen} == {None, 6}, seen

policy = result.load_policy()
assert policy.batch([0, 1]).tolist() == [0, 1] and policy(1, deterministic=False) in (0, 1)
assert sys.modules["common"] is common and not hasattr(common, "base")

chorus.register_environment("Chorus/make-v0", lambda **_: 1 / 0)  # As another run's would be.
given, GIVEN = GIVEN, None  # The function is remembered with the data that it had.
assert chorus.evaluate("run", episodes=2).returns == [15, 15]
GIVEN = given
dearer = chorus.evaluate("run", "Shop-v0", episodes=3, settings={"env.kwargs.price": 7})
assert (dearer.mean_return, dearer.info) == (21, {"sum:costs.paid": 6})

with pytest.raises(ZeroDivisionError):
    chorus.train(
        my_env.Shop, root_dir="next", settings=SMALL, init_from="run", callback=lambda _: 1 / 0
    )
assert '"status": "stopped"' in pathlib.Path("next/summary.json").read_text()
assert chorus.load_policy("next", 0).batch([0, 1]).tolist() == [0, 1]

done = {"root_dir": "run", "settings": settings | {"stop.env_steps": 1}, "quiet": True}
with warnings.catch_warnings():
    warnings.simplefilter("error", UserWarning)
    assert chorus.train(make, **done).status == "finished"
with pytest.warns(UserWarning, match="old result"):
    assert chorus.train(make, **done).status == "finished"
print("All went well.")
