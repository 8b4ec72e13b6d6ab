"""A script that the first release ran: `python python_run.py UPDATES`.

tests/data/release_443f8d6_python.tar.xz holds the folder that it left after 16 updates.
"""

import sys

import gymnasium
import numpy as np

import chorus


def make(nothing, pair, by_number, array):
    assert (nothing, pair, by_number, array) == ("none", [1, 2], {"1": [3]}, [0.5, 1.5])
    return gymnasium.make("CartPole-v1")


kwargs = {"nothing": None, "pair": (1, 2), "by_number": {1: (3,)}, "array": np.array([0.5, 1.5])}
settings = {"env.kwargs": kwargs, "stop.train_steps": int(sys.argv[1]), "eval.episodes": 0}
settings |= {"algorithm.hidden_sizes": [4], "learner.xla": False, "learner.updates_per_call": 16}
print("Updates:", chorus.train(make, root_dir="run", settings=settings).train_steps)
