"""What holds for a worker however it was started."""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest

from common.base.errors import UsageError
from common.portable.host import Host
from common.process import worker
from tests.support.processes import until

SIMULATOR = """
import pathlib, subprocess, time
pathlib.Path(__file__).with_name("pid").write_text(str(subprocess.Popen(["sleep", "9999"]).pid))
time.sleep(9999)
"""


class ForkedHost(Host):
    def close(self):
        pass


@pytest.fixture(params=["fork", "spawn"])
def started(request):
    started = worker.fork(ForkedHost) if request.param == "fork" else worker.spawn(sys.executable)
    started.call("ping")
    yield started
    started.kill()


def is_over(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_an_error_keeps_its_kind_and_a_reply_that_nobody_reads_is_not_taken_for_another(started):
    started.submit("find", "CartPole-v1")
    started.send()
    with pytest.raises(UsageError, match="Did you mean CartPole-v1"):
        started.call("find", "CartPole-v9")
    assert started.call("find", "acrobot-v1")["id"] == "Acrobot-v1"


def test_only_its_parent_stops_it(started):
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        started.child.send_signal(number)
    assert started.call("late_digests") == {}
    started.child.send_signal(signal.SIGSTOP)
    started.ask_to_stop()
    assert started.child.wait(600) == 0


def test_a_crash_is_named_at_every_later_call(started):
    started.child.send_signal(signal.SIGKILL)
    for _ in range(2):
        with pytest.raises(worker.Died, match="killed by SIGKILL"):
            started.call("ping")


def test_a_hung_one_is_killed_with_what_it_started(started, tmp_path):
    (tmp_path / "simulator.py").write_text(SIMULATOR)
    (pid := tmp_path / "pid").touch()
    reply = started.submit("load", [str(tmp_path / "simulator.py")], [], "")
    assert not started.wait(reply, 0.01)
    simulator = psutil.Process(int(until(pid.read_text)))
    started.kill()
    until(lambda: is_over(simulator))


def test_a_stop_interrupts_a_call_and_still_closes_the_environments(tmp_path):
    class Slow:
        def step(self):
            (tmp_path / "stepping").touch()
            time.sleep(9999)

        def close(self):
            os.kill(os.getpid(), signal.SIGTERM)  # The parent's may come this late.
            (tmp_path / "closed").touch()

    slow = worker.fork(Slow)
    later = worker.fork(ForkedHost)  # It inherits our end of the first one's socket.
    slow.submit("step")
    slow.send()
    until((tmp_path / "stepping").exists)
    slow.ask_to_stop()
    status = slow.child.wait(600)
    later.kill()
    assert status == 0 and (tmp_path / "closed").exists()


def test_a_new_python_inherits_none_of_our_descriptors(tmp_path):
    with open(tmp_path / "private", "w") as file:
        os.set_inheritable(file.fileno(), True)
        started = worker.spawn(sys.executable)
    opened = [each.resolve() for each in Path(f"/proc/{started.child.pid}/fd").iterdir()]
    started.kill()
    assert Path(os.devnull) in opened and (tmp_path / "private").resolve() not in opened


def test_a_file_that_is_no_program_is_refused(tmp_path):
    (python := tmp_path / "python").write_text("no program")
    python.chmod(0o755)
    with pytest.raises(UsageError, match=r"cannot run .*Exec format error"):
        worker.spawn(str(python))
