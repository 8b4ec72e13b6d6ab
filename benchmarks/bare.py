"""Prints the updates/s of a preset's fused step on one batch in memory.

Usage: python -m benchmarks.bare SECONDS PRESET [SETTING=VALUE ...]
"""

import subprocess
import sys
import time

import numpy as np

from common.assembly import layers, resolving, sizing
from common.process import runtime


def rate(seconds: float, name: str, *settings: str) -> float:
    """In a new process, since TensorFlow's threads are set only once."""
    command = [sys.executable, "-m", "benchmarks.bare", str(seconds), name, *settings]
    return float(subprocess.check_output(command, stderr=subprocess.DEVNULL))


def _measure(seconds: float, name: str, *settings: str) -> float:
    """With the threads that `chorus train` gives the learner."""
    chosen = resolving.resolve(layers.read(name or None, assignments=settings), {}, 60)
    runtime.load()
    runtime.use_cpu(sizing.learner_threads(chosen, actors=1))
    import tensorflow as tf

    from learner.training.trainer import Trainer

    trainer, random = Trainer(chosen), np.random.default_rng(0)
    trainer.compile()
    items = [tf.constant(random.integers(2, size=s.shape), s.dtype) for s in trainer.item_specs]
    each, updates = chosen.config.learner.updates_per_call, 0
    trainer.train(items, each)
    began = time.monotonic()
    while time.monotonic() - began < seconds:
        trainer.train(items, each)
        updates += each
    return updates / (time.monotonic() - began)


if __name__ == "__main__":
    print(round(_measure(float(sys.argv[1]), *sys.argv[2:]), 1))
