import atexit
import fcntl
import gc
import importlib
import io
import itertools
import logging
import os
import shutil
import sys
import tempfile

import pytest

from common.portable import generators
from common.process import interpreter, logs, runtime
from tests.support import tracing
from tests.support.processes import SHORTCUTS, Command

_status = []
# Before any process starts, so that no test reads or makes the key in the real home folder.
_key_folder = tempfile.mkdtemp(prefix="chorus-test-key-")
os.environ["CHORUS_KEY_FILE"] = os.path.join(_key_folder, "key")


@atexit.register
def _exit_as_chorus_does():
    """Python would abort on a thread that a test has left blocked inside Reverb."""
    shutil.rmtree(_key_folder, ignore_errors=True)
    if _status:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(_status[0])


with generators.noted():  # As --imports does.
    importlib.import_module("tests.support.homemade_envs")
runtime.load()
tracing.skip_stack_traces()

import tensorflow as tf  # noqa: E402

from learner.training import strategy  # noqa: E402

runtime.hide_accelerators()
strategy.split_cpu(2)
# Threads that share an op wait for each other, which is slow beside the other tests.
tf.config.threading.set_intra_op_parallelism_threads(1)


def pytest_sessionfinish(exitstatus):
    _status.append(int(exitstatus))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"start", "start_for_module"} & set(item.fixturenames):
            item.add_marker("slow")


@pytest.fixture(autouse=True)
def _collect_garbage_once():
    """Tracing makes millions of objects, which the collector would visit again and again."""
    gc.disable()
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _no_worker_left():
    yield
    interpreter.use(None)


def _starter(folder):
    commands, numbers = [], itertools.count()

    def start(*argv, cwd=folder, cold=False, env=None, first=None):
        output = folder / f"output-{next(numbers)}.txt"
        commands.append(Command(argv, output, cwd, cold, env or {}, first))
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


@pytest.fixture(scope="session")
def shared(tmp_path_factory, worker_id):
    """`shared(name, fill)` is a folder that `fill` has filled, once for all of pytest's workers."""
    base = tmp_path_factory.getbasetemp()
    base = base if worker_id == "master" else base.parent

    def shared(name, fill):
        folder, done = base / name, base / f"{name}.done"
        with open(base / f"{name}.lock", "w") as lock:
            fcntl.lockf(lock, fcntl.LOCK_EX)
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                done.touch()
        return folder

    return shared


@pytest.fixture(scope="session", autouse=True)
def _shortcuts(request, shared):
    """Beside learning tests, commands run just as a user's do."""
    if not any(item.get_closest_marker("learning") for item in request.session.items):
        os.environ[SHORTCUTS] = str(shared("graphs", lambda _: None))


@pytest.fixture
def refused(tmp_path, monkeypatch):
    """Calls `chorus` in this process, and checks that it refuses with these phrases."""
    from common.base.errors import UsageError
    from launch import main

    def refused(words, *phrases):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "path", list(sys.path))
        output = os.dup(1)  # A command may divert it for good.
        try:
            with pytest.raises(UsageError) as error:
                main.dispatch(list(map(str, words[words[0] == "chorus" :])))
        finally:
            os.dup2(output, 1)
            os.close(output)
        assert all(phrase in str(error.value) for phrase in phrases), error.value

    return refused


@pytest.fixture
def said():
    """What Chorus logs in this process, as one text."""
    text = io.StringIO()
    handler, loggers = logging.StreamHandler(text), [logging.getLogger(n) for n in logs.LOGGERS]
    for logger in loggers:
        logger.addHandler(handler)
    yield text.getvalue
    for logger in loggers:
        logger.removeHandler(handler)


@pytest.fixture
def unhurried(monkeypatch):
    """A look at an environment goes through all its stages, however slow the machine is."""
    from common.environments import competition, inspector, probe, random_steps

    monkeypatch.setattr(probe, "_LONGEST_STAGE_SECONDS", 600)
    monkeypatch.setattr(random_steps, "_STEPS_SECONDS", 600)
    monkeypatch.setattr(competition, "_SECONDS", 600)
    monkeypatch.setattr(inspector, "_REPEAT_SECONDS", 600)


@pytest.fixture
def cluster(start, tmp_path):
    from tests.support.cluster import Cluster

    return Cluster(start, tmp_path)
