"""One holder at a time, whatever locks the file system has."""

import errno
import fcntl
import os
import signal
import time

import pytest

from common.base.errors import Unavailable, UsageError
from common.process.children import Child
from common.storage import claims, locks
from tests.support.processes import PATIENCE


def no_locks(*_):
    raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))


@pytest.fixture
def contender(tmp_path, monkeypatch):
    """Starts a process that tries to take the folder, says how that went, and stays."""
    monkeypatch.setattr(locks, "_PATIENCE_SECONDS", 0.2)
    monkeypatch.setattr(claims, "_BEAT_SECONDS", 0.05)
    started = []

    def contender(machine="", silence=PATIENCE, act=locks.take):
        def work(pipe):
            claims._SILENCE_SECONDS = silence
            if machine:
                claims._place = lambda: machine
            try:
                act(tmp_path, "learner")
                act(tmp_path, "learner")  # The launcher takes its lock twice.
                pipe.send("in")
            except UsageError as error:
                pipe.send("out" if isinstance(error, Unavailable) else str(error))
            time.sleep(PATIENCE)

        started.append(Child("contender", work))
        return started[-1]

    yield contender
    for child in started:
        child.stop()


@pytest.fixture
def lockless(monkeypatch):
    monkeypatch.setattr(fcntl, "lockf", no_locks)


@pytest.mark.parametrize("lock", ["works", "fails", "is local"])
def test_one_of_many_gets_in_and_a_killed_one_makes_way(contender, monkeypatch, tmp_path, lock):
    if lock == "fails":
        monkeypatch.setattr(fcntl, "lockf", no_locks)
    if lock == "is local":  # As each machine finds it on such a mount.
        device = tmp_path.stat().st_dev
        mount = f"1 0 {os.major(device)}:{os.minor(device)} / /home rw - nfs host:/ rw,nolock"
        (tmp_path / "mounts").write_text(mount)
        monkeypatch.setattr(locks, "_MOUNTS", tmp_path / "mounts")
        monkeypatch.setattr(fcntl, "lockf", lambda *_: None)
    for _ in range(2):
        assert contender(act=locks.check_free).pipe.recv() == "in"
        rivals = [contender() for _ in range(4)]
        assert sorted(each.pipe.recv() for each in rivals) == ["in", "out", "out", "out"]
        assert contender(act=locks.check_free).pipe.recv() == "out"
        for each in rivals:
            each.stop()
    assert len(list(tmp_path.glob("*claim*"))) == (lock != "works")


def test_a_live_holder_on_another_machine_keeps_the_folder(contender, lockless):
    assert contender("a").pipe.recv() == "in"
    assert contender("b").pipe.recv() == "out"


def test_a_frozen_holder_keeps_the_folder_from_its_own_machine(contender, lockless):
    holder = contender()
    assert holder.pipe.recv() == "in"
    holder.send_signal(signal.SIGSTOP)
    assert contender(silence=0).pipe.recv() == "out"


def test_a_silent_holder_on_another_machine_is_replaced_and_ends_if_it_wakes(contender, lockless):
    holder = contender("a")
    assert holder.pipe.recv() == "in"
    holder.send_signal(signal.SIGSTOP)
    os.waitpid(holder.pid, os.WUNTRACED)
    heir = contender("b", silence=0.5)
    assert heir.pipe.recv() == "in"
    holder.send_signal(signal.SIGCONT)
    assert (holder.wait(PATIENCE), heir.poll()) == (1, None)


def test_a_folder_that_can_hold_no_claim_either_is_refused(contender, lockless, monkeypatch):
    monkeypatch.setattr(claims.Claims, "_write", no_locks)
    assert "Nothing can keep a second run out" in contender().pipe.recv()
