"""Chorus's commands as real processes."""

import contextlib
import importlib
import itertools
import json
import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

import psutil

from common.config import reading

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parents[2]
TOYS = f"--imports={Path(__file__).with_name('toy_envs.py')}"
CUES = f"--imports={Path(__file__).with_name('space_envs.py')}"
HOMEMADE = f"--imports={Path(__file__).with_name('homemade_envs.py')}"
TASKS = f"--imports={Path(__file__).with_name('task_envs.py')}"
PATIENCE = 600  # Only a failing test waits this long.
# For a wait that is meant to run out. No other wait of such a process comes near it.
DEADLINE = "--deadline_seconds=20"
# Names a folder for `published_graphs`. If it is set, forked commands also go without oneDNN.
SHORTCUTS = "CHORUS_TEST_SHORTCUTS"

_MAINS = {
    "chorus": "launch.main",
    "chorus-actor": "actor.main",
    "chorus-learner": "learner.main",
    "chorus-replay-server": "replay_server.main",
}
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.support.preload"])


def sets(*assignments):
    return [word for each in assignments for word in ("--set", each)]


# A run that starts quickly and reports often.
SMALL = sets(
    "env.slow=false",
    "algorithm.hidden_sizes=[16]",
    "algorithm.batch_size=32",
    "actor.num_envs=8",
    "actor.initial_collect_steps=200",
    "replay.min_size=200",
    "replay.samples_per_insert=8",
    "learner.updates_per_call=8",
    "learner.xla=false",
    "eval.episodes=2",
    "eval.interval_env_steps=1000",
    "eval.max_episode_steps=60",
    "metrics.interval_seconds=0.2",
)
# For dqn and sac, where the subject is not what a run learns. It costs half as much to start.
CHEAP = [*SMALL, *sets("algorithm.recipe=classic")]
ENDLESS = sets("stop.env_steps=none", "stop.eval_return=none")


def small(algorithm, *, offline=False):
    """`SMALL`, without what that algorithm would refuse as having no effect."""
    values = {"algorithm.name": algorithm} | ({"dataset.uri": "logs"} if offline else {})
    unused = reading.without_effect(values | {"algorithm.recipe": "classic"})
    return sets(*(each for each in SMALL[1::2] if each.partition("=")[0] not in unused))


def _become(argv, output, cwd, cold, env, first):
    if cold:
        del os.environ["TF_ENABLE_ONEDNN_OPTS"]  # The fork server's choice, and not a user's.
    os.environ.update(env)
    os.setsid()
    os.chdir(cwd)
    with open(output, "ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    if cold:
        program = argv[0] if argv[0] not in _MAINS else str(BIN / argv[0])
        os.execvp(program, [program, *argv[1:]])
    sys.argv = argv
    if first is not None:
        first()
    if argv[0] == "python":
        exec(sys.argv.pop(1), {"__name__": "__main__"})
        os._exit(0)
    importlib.import_module(_MAINS[argv[0]]).main()


class Command:
    """A command in its own session. It is forked after the imports, unless it is `cold`.

    `first` is called in it beforehand. The program "python" runs the code that follows it.
    """

    def __init__(self, argv, output, cwd, cold, env, first=None):
        argv = list(map(str, argv))
        self._output, self._heard = output, 0
        output.touch()
        cold = cold or argv[0] not in (*_MAINS, "python")
        self._process = _context.Process(target=_become, args=(argv, output, cwd, cold, env, first))
        self._process.start()
        self.pid = self._process.pid

    @property
    def output(self):
        return self._output.read_text(errors="replace")

    @property
    def status(self):
        return self._process.exitcode

    def wait(self, seconds=PATIENCE):
        self._process.join(seconds)
        assert self.status is not None, f"still running after {seconds} s:\n{self.output}"
        return self.status

    def ends_with(self, status, *phrases):
        assert self.wait() == status, f"status {self.status}:\n{self.output}"
        for phrase in phrases:
            assert phrase in self.output, self.output
        return self

    def refuses(self, *phrases):
        self.ends_with(2, *phrases)
        assert "Traceback" not in self.output

    def says(self, phrase):
        def said():
            return phrase in self.output[self._heard :]

        until(lambda: said() or self.status is not None, lambda: self.output)
        assert said(), self.output

    def skip_output(self):
        """From here on, `says` needs new words. A role that started first has waited already."""
        self._heard = len(self.output)

    def send(self, number):
        os.kill(self.pid, number)

    def kill(self):
        self.send(signal.SIGKILL)
        self.wait()

    def family(self):
        """Every live process in the command's session, orphans included."""
        members = []
        for pid in psutil.pids():
            with contextlib.suppress(psutil.Error, OSError):
                if os.getsid(pid) == self.pid:
                    process = psutil.Process(pid)
                    members += [process] * (process.status() != psutil.STATUS_ZOMBIE)
        return members

    def child(self, title):
        def find():
            for process in self.family():
                with contextlib.suppress(psutil.Error):
                    if " ".join(process.cmdline()).startswith(title):
                        return process

        return until(find, lambda: f"no {title}:\n{self.output}")

    def clean_up(self):
        for process in self.family():
            with contextlib.suppress(psutil.Error):
                process.kill()
        self._process.kill()
        self._process.join()


def until(condition, explain=lambda: "", seconds=PATIENCE):
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, f"timed out: {explain()}"
        time.sleep(0.1)
    return value


def rows(folder):
    path = folder / "metrics.jsonl"
    whole = path.read_text().rpartition("\n")[0] if path.exists() else ""
    return [json.loads(line) for line in whole.splitlines()]


def train_steps(folder):
    path = folder / "metrics.jsonl"
    whole = path.read_bytes().rsplit(b"\n", 2)[:-1] if path.exists() else []
    return json.loads(whole[-1])["train_steps"] if whole else 0


def trains_on(folder, updates=100):
    """Waits until the run has done `updates` more updates than it has now."""
    target = train_steps(folder) + updates

    def logs():
        return "\n".join(path.read_text()[-2000:] for path in folder.glob("logs/*"))

    until(lambda: train_steps(folder) >= target, logs)


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def assert_rows_go_forward(folder):
    """Only a new score that came as the run ended gets a row with the same counters, once."""
    written, was_late = rows(folder), False
    assert written
    for before, after in itertools.pairwise(written):
        gains = [after[name] - before[name] for name in ("train_steps", "env_steps")]
        assert min(gains) >= 0, (before, after)
        if not any(gains):
            assert not was_late and after["wall_seconds"] > before["wall_seconds"], (before, after)
            assert after["eval_train_steps"] > before.get("eval_train_steps", -1), (before, after)
        was_late = not any(gains)


def snapshot(folder):
    return {p: (p.stat().st_mtime_ns, p.read_bytes()) for p in folder.rglob("*") if p.is_file()}
