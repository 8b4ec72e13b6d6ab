import itertools

import pytest

from common.process import runtime
from tests.support.processes import Command

runtime.load()

import tensorflow as tf  # noqa: E402

from learner.training import strategy  # noqa: E402

runtime.hide_accelerators()
strategy.split_cpu(2)
# Threads that share an op wait for each other, which is slow beside the other tests.
tf.config.threading.set_intra_op_parallelism_threads(1)


def _starter(folder):
    commands, numbers = [], itertools.count()

    def start(*argv, cwd=folder, cold=False, env=None):
        output = folder / f"output-{next(numbers)}.txt"
        commands.append(Command(argv, output, cwd, cold, env or {}))
        return commands[-1]

    yield start
    for command in commands:
        command.clean_up()


@pytest.fixture
def start(tmp_path):
    """Starts commands, and leaves none behind."""
    yield from _starter(tmp_path)


@pytest.fixture(scope="module")
def start_for_module(tmp_path_factory):
    yield from _starter(tmp_path_factory.mktemp("commands"))


@pytest.fixture
def cluster(start, tmp_path):
    from tests.support.cluster import Cluster

    return Cluster(start, tmp_path)
