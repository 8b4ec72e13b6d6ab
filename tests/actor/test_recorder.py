"""What an actor and its archiver say when they part in a hurry, with the store down."""

import contextlib
import signal
import sys

import psutil
import pytest

from tests.support import archives
from tests.support.processes import ROOT, until

COLLECTOR = """
import os, pathlib, signal, sys
import numpy as np
from actor.recorder import Recorder
from common.assembly import layers
from common.config import reading
from common.config.experiment import Experiment
from common.process import logs, signals
from common.specs.rows import Step
from common.specs.step_types import FIRST, LAST, MID
from tests.support.archives import VECTORS

logs.to_stderr()
signals.install()
data = layers.gather(env="Toy-v0", algorithm="random", assignments=["archive.uri=file/data"])
chosen = Experiment(reading.from_data(data), VECTORS, {})
recorder = Recorder(chosen, 600, pathlib.Path("spare"))
for kind in (FIRST, MID, LAST) * int(sys.argv[1]):
    one, observation = np.ones(1, "f"), np.zeros((1, 3), "f")
    recorder.add(Step(np.array([kind]), one, one, observation, None), np.zeros(1, "i"), 0)
with signals.deferred():
    recorder._ready.wait()
    os.kill(recorder._process.pid, signal.SIGSTOP)  # As slow as an archiver can be.
    os.kill(os.getpid(), signal.SIGTERM)
    recorder.close()
    os.kill(os.getpid(), signal.SIGSTOP)  # As slow as an exit can be.
"""


@pytest.fixture
def parted(start, tmp_path):
    """Returns a collector that has left that many episodes, once its archiver has ended too."""

    def part(episodes):
        (tmp_path / "file").touch()
        command = start(sys.executable, "-c", COLLECTOR, episodes, env={"PYTHONPATH": str(ROOT)})
        command.says("The archiver is still at work")
        until(lambda: psutil.Process(command.pid).status() == psutil.STATUS_STOPPED)
        archiver = command.child("chorus-archiver")
        archiver.send_signal(signal.SIGCONT)
        with contextlib.suppress(psutil.TimeoutExpired):
            archiver.wait(2)  # Long enough to speak to a collector that will never listen.
        command.kill()
        until(lambda: not command.family())
        return command

    return part


def test_advice_that_the_collector_never_read_reaches_its_log(parted, tmp_path):
    output = parted(2).output
    assert output.count("2 episodes did not reach the archive. Deliver them with") == 1, output
    assert len(archives.read(tmp_path / "spare")) == 2
    assert "are lost" not in output


def test_steps_that_the_archiver_had_no_time_to_take_are_kept(parted, tmp_path):
    parted(2_000)  # More than a pipe holds.
    assert len(archives.read(tmp_path / "spare")) == 2_000
