"""How long each command takes around training, on a small input and on a large one."""

import json
import shutil
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import chorus
from benchmarks import harness, peer, suite_envs
from benchmarks.peers.job import Job

_CHORUS, _IMPORTS = harness.BIN / "chorus", f"--imports={suite_envs.__file__}"
# The environment, the episodes to play, and the rows of an archive to import or of a curve.
SIZES = {"small": ("CartPole-v1", 10, 10_000), "large": ("Sensors-v0", 1000, 1_000_000)}
_STEPS, _CALLS, _BATCH = 1000, 2000, 1000


def _arrays(path: Path, rows: int) -> Path:
    """In D4RL's layout, with episodes of 100 steps."""
    random, ends = np.random.default_rng(0), np.arange(rows) % 100 == 99
    seen, actions = (random.random((rows, size), np.float32) for size in (17, 6))
    flags = {"terminals": ends, "timeouts": np.zeros(rows, bool)}
    np.savez(path, observations=seen, actions=actions, rewards=seen[:, 0], **flags)
    return path


def _long_curve(run: Path, folder: Path, rows: int) -> Path:
    last = harness.rows(run)[-1]
    shutil.copytree(run, folder)
    lines = (json.dumps(last | {"env_steps": n, "episode_return": n % 97}) for n in range(rows))
    (folder / "metrics.jsonl").write_text("\n".join(lines) + "\n")
    return folder


def _microseconds(call: Callable[[], object], count: int) -> float:
    """The best of five rounds, as the peer's is."""
    return round(1e6 * min(timeit.repeat(call, number=count)) / count, 1)


def measure(env: str, episodes: int, rows: int, folder: Path) -> dict[str, float]:
    run = folder / "run"
    named, stored = [f"--env={env}", _IMPORTS], [f"--root_dir={run}", _IMPORTS]
    played = [*stored, f"--episodes={episodes}"]
    commands: dict[str, Callable[[], list[Any]]] = {
        "config": lambda: ["config", *named],
        "check": lambda: ["check", *named],
        "train": lambda: ["train", *named, *stored, f"--set=stop.env_steps={_STEPS}"],
        "resume": lambda: ["train", *named, *stored, f"--set=stop.env_steps={2 * _STEPS}"],
        "eval": lambda: ["eval", *played],
        "collect": lambda: ["collect", *played, f"--output={folder / 'collected'}"],
        "export": lambda: ["export", *stored, f"--output={folder / 'exported'}"],
        "import": lambda: ["episodes", "import", _arrays(folder / "a.npz", rows), folder / "logs"],
        "plot": lambda: [
            "plot",
            _long_curve(run, folder / "curve", rows // 10),
            f"--output={folder / 'curve.png'}",
        ],
    }
    seconds = {name: round(harness.timed(_CHORUS, *words()), 1) for name, words in commands.items()}
    began = time.monotonic()
    chorus.evaluate(run, episodes=episodes, imports=[suite_envs.__file__])
    seconds["chorus.evaluate"] = round(time.monotonic() - began, 1)
    policy, seen = chorus.load_policy(run), gymnasium.make(env).reset(seed=0)[0]
    return seconds | {
        "one call, microseconds": _microseconds(lambda: policy(seen), _CALLS),
        f"a batch of {_BATCH}, microseconds": _microseconds(
            lambda: policy.batch([seen] * _BATCH), 5
        ),
    }


def main() -> None:
    results = {}
    for size, inputs in SIZES.items():
        with harness.scratch() as folder:
            results[size] = measure(*inputs, folder)
    with harness.scratch() as folder:
        config = {"env": {"id": SIZES["small"][0]}}
        job = Job("sbx", "rate", config, False, 1, 1.0, str(folder))
        results["Stable-Baselines3"] = peer.ask(job, "baselines_predict")
    harness.keep("commands", results, [f"{name}: {each}" for name, each in results.items()])


if __name__ == "__main__":
    main()
