"""Chorus inside a user's own project."""

import json
import shutil
import sys

from PIL import Image

from tests.support import other_packages
from tests.support.processes import ROOT, SMALL, sets

SUPPORT = ROOT / "tests" / "support"
SHOP = """
import gymnasium, numpy as np
import common

class Shop(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, price=common.PRICE):
        self.price = price

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.days, self.wish = 0, int(self.np_random.integers(2))
        return self.wish, {}

    def step(self, action):
        self.days += 1
        reward = self.price * (action == self.wish)
        return self.wish, reward, self.days == 3, False, {"costs": {"paid": self.days}}

    def render(self):
        return np.full((4, 4), 80 * self.days, np.uint8)

gymnasium.register("Shop-v0", "my_env:Shop")
"""
FILES = {
    "actor.py": "NAME = 'mine'",
    "common.py": "PRICE = 5",
    "launch/__init__.py": "RATE = 2",
    "learner/notes.py": "NOTE = 'mine'",
    "replay_server.py": "PORT = 3",
    "my_env.py": SHOP,
}


def test_a_script_trains_and_scores_beside_modules_with_our_names(start, tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    shutil.copy(SUPPORT / "project_script.py", tmp_path / "script.py")
    on_path = {"env": {"PYTHONPATH": str(tmp_path)}, "cold": True}  # As editors set it.
    start(sys.executable, "script.py", **on_path).ends_with(0, "Stopped and saved", "went well")

    score = ["chorus", "eval", "--root_dir=run", "--episodes=2"]
    start(*score).refuses("trained from Python", "--imports=run/registered.pickle")
    asked = start(*score, "--imports=run/registered.pickle", "--video=a.gif", **on_path)
    asked.ends_with(0, "mean return 15.0")
    assert Image.open(tmp_path / "a.gif").n_frames == 4


def test_every_command_steps_an_environment_that_needs_numpy_2(start, tmp_path):
    file = f"--imports={SUPPORT / 'numpy2_envs.py'}"
    code = [file, f"--env_python={other_packages.python()}"]
    start("chorus", "check", "--env=Numpy2-v0", file).refuses("strings", "--env_python")
    start("chorus", "check", "--env=Numpy2-v0", "--seconds=0.1", *code).ends_with(0, "ready")
    own = [*SMALL, *sets("eval.episodes=20", "env.slow=false", "env.info_keys=odd.mood,odd.moo")]
    train = start("chorus", "train", "--env=Numpy2-v0", "--root_dir=run", *own, *code)
    train.ends_with(0, "Solved", code[1], "no number at odd.moo ")
    score = start("chorus", "eval", "--root_dir=run", "--json", "--video=a.gif", *code)
    score = json.loads(score.ends_with(0, "no number at odd.moo ").output.splitlines()[0])
    assert (score["mean_return"], score["info"]) == (4, {"odd.mood": 3})
    assert (tmp_path / "a.gif").exists()
    collect = ["chorus", "collect", "--root_dir=run", "--episodes=2", "--output=episodes"]
    start(*collect, "--policy=random", *code).ends_with(0, "2 episodes")
    sweep = ["chorus", "sweep", "--env=Numpy2-v0", "--algorithm=random", "--root_dir=sweep"]
    start(*sweep, *sets("stop.env_steps=100"), *code).ends_with(0)
    assert not train.family()
