"""A task that a test can hold in the middle of a run, however fast the machine is."""

import time
from pathlib import Path

import gymnasium
import setproctitle

from tests.support.toy_envs import Match


class Gated(Match):
    """In an actor, each copy waits after 100 steps for as long as there is a file named hold."""

    steps = 0

    def step(self, action):
        self.steps += 1
        acting = setproctitle.getproctitle().startswith("chorus-actor")
        while acting and self.steps > 100 and Path("hold").exists():
            time.sleep(0.05)
        return super().step(action)


gymnasium.register("Gated-v0", Gated)
