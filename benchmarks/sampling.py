"""What a sample costs the server and the learner together, beside the first release.

Usage: python -m benchmarks.sampling [--rounds N] [--seconds S] [--cases C ...]

An actor fills replay and leaves. A learner whose update costs nothing then samples as fast as it
can. The release comes from this clone's history.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil

from benchmarks import harness
from replay_server import port as ports

_RELEASE = "443f8d6"
_BATCH, _STEPS, _WANTED = 256, 20_000, 50_000
_SETTINGS = [
    *harness.ENDLESS,
    f"algorithm.batch_size={_BATCH}",
    "replay.samples_per_insert=none",
    f"replay.min_size={_STEPS}",
    f"replay.capacity={2 * _STEPS}",
    f"actor.initial_collect_steps={10 * _STEPS}",
    "metrics.interval_seconds=0.25",
    *(f"{key}_seconds=9999" for key in ("publish.interval", "learner.push_interval")),
]
CASES = {
    "frames": ["--preset=atari_dqn", "--set=learner.updates_per_call=4"],
    "prioritised-frames": ["--preset=atari_rainbow", "--set=learner.updates_per_call=4"],
    "vectors": ["--preset=cartpole_dqn"],
}


def measure(code: Path, case: str, seconds: float) -> dict[str, float]:
    with harness.scratch() as folder, contextlib.ExitStack() as stack:

        def start(*words: object) -> psutil.Process:
            python = ["env", f"PYTHONPATH={code}", sys.executable, "-P"]
            return psutil.Process(stack.enter_context(harness.running(*python, *words)).pid)

        def role(name: str, *flags: str) -> psutil.Process:
            return start("-c", f"from {name}.main import main; main()", *flags)

        def after(count: int) -> tuple[dict, float, float]:
            """The next row past that many updates, and the CPU time of both just then."""
            while not (rows := harness.rows(folder)) or rows[-1]["train_steps"] <= count:
                assert learner.status() != psutil.STATUS_ZOMBIE, "the learner ended early"
                time.sleep(0.01)
            return rows[-1], *(sum(each.cpu_times()[:2]) for each in (server, learner))

        port, own = ports.pick_free(), [*CASES[case], *(f"--set={each}" for each in _SETTINGS)]
        own += [f"--root_dir={folder / 'server'}", f"--port={port}", "--interface=lo"]
        server = role("replay_server", *own)
        join = f"--replay_buffer_server_address=127.0.0.1:{port}"
        actor = role("actor", join, "--task=0")
        learner = start(Path(__file__).with_name("idle_learner.py"), join, f"--root_dir={folder}")
        after(0)
        actor.kill()
        time.sleep(5)  # The publisher writes the untrained policy.
        first, *before = after(harness.rows(folder)[-1]["train_steps"])
        time.sleep(seconds)
        last, *now = after(harness.rows(folder)[-1]["train_steps"])
        server.kill(), learner.kill()
    samples = (last["train_steps"] - first["train_steps"]) * _BATCH
    spent = [round(1e6 * (b - a) / samples, 2) for a, b in zip(before, now, strict=True)]
    rate = samples / (last["wall_seconds"] - first["wall_seconds"])
    return {"per_second": round(rate), "server_us": spent[0], "learner_us": spent[1]}


def finding(case: str, rounds: list[dict[str, dict[str, float]]]) -> str:
    def cost(who: str, one: dict) -> float:
        return one[who]["server_us"] + one[who]["learner_us"]

    ours = statistics.median(cost("now", each) for each in rounds)
    share = statistics.median(cost("now", each) / cost("release", each) for each in rounds)
    rates = [statistics.median(each[who]["per_second"] for each in rounds) for who in rounds[0]]
    return (
        f"{case}: {ours:.1f} us of CPU a sample, {share:.2f} of the release's; {rates[1]:,.0f} a "
        f"second against {rates[0]:,.0f}; {_WANTED:,} a second would take "
        f"{ours * _WANTED / 1e6:.1f} cores"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", default=3, type=int)
    parser.add_argument("--seconds", default=10, type=float)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    asked = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with harness.scratch() as release:
        files = subprocess.check_output(["git", "archive", _RELEASE], cwd=harness.ROOT)
        subprocess.run(["tar", "-x", "-C", release], input=files, check=True)
        codes = {"release": release, "now": harness.ROOT}
        found = harness.kept("sampling").get("rounds", {}) | {
            case: [
                {who: measure(code, case, asked.seconds) for who, code in codes.items()}
                for _ in range(asked.rounds)
            ]
            for case in asked.cases
        }
    harness.keep("sampling", {"rounds": found}, [finding(*each) for each in found.items()])


if __name__ == "__main__":
    main()
