"""What the benchmarks share: running commands, scoring policies and keeping results."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import psutil

from benchmarks.peers import job
from common import config
from common.assembly import layers
from common.config import reading
from common.process import runtime
from common.storage import metric_rows
from common.storage.run_folder import RunFolder

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent
PRESETS = ("cartpole_dqn", "pendulum_sac")
ENDLESS = (
    *(f"stop.{key}=none" for key in ("eval_return", "env_steps", "episodes")),
    "eval.episodes=0",
)
RESCORE_EPISODES = 100
RESCORE_SEED = 1_000_000


def preset(name: str, *settings: str) -> config.Config:
    return reading.from_data(layers.gather(name, assignments=settings))


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="chorus-benchmark-") as folder:
        yield Path(folder)


@contextlib.contextmanager
def running(*command: object) -> Iterator[subprocess.Popen]:
    """A quiet background process, stopped on the way out."""
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def timed(*command: object, timeout: float | None = None) -> float:
    """The seconds that a whole command takes."""
    began = time.monotonic()
    words = list(map(str, command))
    done = subprocess.run(words, capture_output=True, text=True, cwd=ROOT, timeout=timeout)
    if done.returncode:
        raise RuntimeError(f"{command} ended with status {done.returncode}:\n{done.stderr}")
    return time.monotonic() - began


def train_command(name: str, folder: Path, seed: int, *settings: str) -> list[object]:
    """Without the `name` of a preset, the settings name the environment."""
    changes = [word for each in settings for word in ("--set", each)]
    return [
        BIN / "chorus",
        "train",
        *[f"--preset={name}"] * bool(name),
        f"--root_dir={folder}",
        f"--seed={seed}",
        *changes,
    ]


def rows(folder: Path) -> list[dict[str, Any]]:
    path = folder / "metrics.jsonl"
    return list(metric_rows.parse(path.read_bytes().splitlines())) if path.exists() else []


def rates(name: str, seconds: float, *settings: str) -> dict[str, float]:
    """Steps and updates a second of a running preset, as a peer measures its own."""
    meter, seen = job.Meter(seconds), 0
    with scratch() as folder:
        command = train_command(name, folder, 0, "metrics.interval_seconds=0.5", *settings)
        with running(*command) as launcher:
            while not meter.answer:
                assert launcher.poll() is None, "the run ended early"
                time.sleep(1)
                for row in (so_far := rows(folder))[seen:]:
                    meter.done(row["env_steps"], row["train_steps"], row["wall_seconds"])
                seen = len(so_far)
            return meter.answer | {"server_mib": round(server_mebibytes(launcher.pid), 1)}


def server_mebibytes(launcher: int) -> float:
    """The resident memory of a launcher's server, or 0 while it has none."""
    with contextlib.suppress(psutil.Error, IndexError):
        for child in psutil.Process(launcher).children():
            if "server" in child.cmdline()[0]:
                return child.memory_info().rss / 2**20
    return 0.0


def solve(name: str, seed: int) -> dict[str, Any]:
    """Runs a preset as a user would, and scores its best policy again."""
    with scratch() as folder:
        seconds = timed(*train_command(name, folder, seed))
        summary = json.loads((folder / "summary.json").read_text())
        # The first update came within the interval before this row; count all of that interval.
        first = next(row for row in rows(folder) if row["train_steps"])
        since_first_update = summary["wall_seconds"] - first["wall_seconds"]
        return {
            "seed": seed,
            "solved": summary["status"] == "solved",
            "seconds": round(seconds, 1),
            "seconds_after_start_up": round(
                since_first_update + preset(name).metrics.interval_seconds, 1
            ),
            "env_steps": summary["env_steps"],
            "rescored": round(rescore(folder / "policies" / "best_policy", preset(name).env.id), 1),
        }


def train_and_score(
    name: str, seed: int, folder: Path, episodes: int, *settings: str, policy: str = "best"
) -> dict[str, Any]:
    """Trains or resumes unless the run has ended, and has `chorus eval` score that policy."""
    timed(*train_command(name, folder, seed, *settings))  # It fails unless the run ends well.
    summary = json.loads((folder / "summary.json").read_text())
    flags = [f"--root_dir={folder}", f"--episodes={episodes}", f"--policy={policy}", "--json"]
    score = json.loads(subprocess.check_output([BIN / "chorus", "eval", *flags]))
    return {
        "seed": seed,
        "env_steps": summary["env_steps"],
        "train_steps": summary["train_steps"],
        "stopped_at": round(summary["eval_return"], 1),
        "rescored": round(score["mean_return"], 1),
        "interval": [round(each, 1) for each in score["interval"]],
    }


def rescore(policy_path: Path, env_id: str) -> float:
    """The mean return on new episodes, with none of Chorus's code in the loop."""
    runtime.load()
    from tf_agents import trajectories
    from tf_agents.policies.py_tf_eager_policy import SavedModelPyTFEagerPolicy

    policy = SavedModelPyTFEagerPolicy(
        str(policy_path), load_specs_from_pbtxt=True, batch_time_steps=False
    )

    def act(observation: Any) -> Any:
        return policy.action(trajectories.restart(observation, RESCORE_EPISODES)).action.numpy()

    return job.play(env_id, RESCORE_EPISODES, RESCORE_SEED, act)


def score_stored(folder: Path, policy: str) -> float:
    """The mean return of a run's policy on new episodes. TensorFlow must be loaded."""
    from launch.results import scoring, stored_run

    run = stored_run.StoredRun(RunFolder(folder))
    scorer = scoring.Scorer(run.experiment(), RESCORE_EPISODES, RESCORE_SEED)
    with contextlib.closing(scorer):
        return scorer.score(run.choose(policy).weights)["mean_return"]


def _results_file(name: str) -> Path:
    return ROOT / "benchmarks" / "results" / f"{name}.json"


def kept(name: str) -> dict[str, Any]:
    """What `keep` stored last, if anything."""
    path = _results_file(name)
    return json.loads(path.read_text()) if path.exists() else {}


def keep(name: str, results: dict[str, Any], headlines: Sequence[str]) -> None:
    """Prints the findings, and stores every measurement in benchmarks/results/."""
    model = next(
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line
    )
    machine = f"{len(os.sched_getaffinity(0))} cores of {model.split(':')[1].strip()}"
    path = _results_file(name)
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        json.dumps({"machine": machine, "findings": headlines, **results}, indent=1) + "\n"
    )
    print("\n".join(headlines))
