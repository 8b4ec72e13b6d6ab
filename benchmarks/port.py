"""What the key and the encryption cost, beside another checkout such as a release without them.

It measures `chorus train`'s start and updates a second, and the rate of a server whose writers are
in another network namespace. It needs root, and a .venv in the other checkout.
"""

import argparse
import contextlib
import functools
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import harness, scale
from tests.support import namespaces

WRITERS = (4, 64)
_PORT = 8008
_TRAIN_SHARE = 0.3  # Of the time. The rest is for the servers.

Figures = dict[str, float | str]


def program(checkout: Path, name: str) -> list:
    """It imports only that checkout's code, and a release without a relay goes to no proxy."""
    variables = [f"PYTHONPATH={checkout}", "PYTHONSAFEPATH=1", "grpc_proxy="]
    return ["env", *variables, checkout / ".venv" / "bin" / name]


def train(checkout: Path, seconds: float) -> Figures:
    with harness.scratch() as folder:
        settings = ["metrics.interval_seconds=0.5", *harness.ENDLESS]
        flags = harness.train_command("cartpole_dqn", folder, 0, *settings)[1:]
        began, log = time.monotonic(), folder / "logs" / "learner.log"
        with harness.running(*program(checkout, "chorus"), *flags) as launcher:
            while not (log.exists() and "Training dqn" in log.read_text()):
                assert launcher.poll() is None, "the run ended early"
                time.sleep(0.02)
            start = time.monotonic() - began
            while not any(row["train_steps"] for row in harness.rows(folder)):
                assert launcher.poll() is None, "the run ended early"
                time.sleep(0.2)
            time.sleep(seconds + 1)
            _, first, *_, last = [row for row in harness.rows(folder) if row["train_steps"]]
    updates, took = (last[name] - first[name] for name in ("train_steps", "wall_seconds"))
    return {"start_seconds": round(start, 2), "updates_per_second": round(updates / took, 1)}


def serve(checkout: Path, seconds: float, workload: str, writers: int, sampled: bool) -> Figures:
    with contextlib.ExitStack() as stack:
        here, there = stack.enter_context(namespaces.two_hosts())
        flags = [f"--root_dir={stack.enter_context(harness.scratch())}", f"--port={_PORT}"]
        flags += [*scale.WORKLOADS[workload], *([] if sampled else ["--samples_per_insert=0"])]
        command = program(checkout, "chorus-replay-server")
        server = stack.enter_context(harness.running(*there.prefix, *command, *flags))
        stack.callback(server.kill)  # Its checkpoint is of no use.
        load = [*program(checkout, "python"), Path(__file__).with_name("port_load.py")]
        job = json.dumps([f"{there.address}:{_PORT}", server.pid, writers, sampled, seconds])
        try:
            output = subprocess.check_output([*here.prefix, *load, job], timeout=seconds + 90)
        except subprocess.SubprocessError as error:  # The other cases are still worth having.
            return {"inserts_per_second": 0.0, "failure": type(error).__name__}
        return json.loads(output.splitlines()[-1])


def alternate(cases: dict[str, Callable[[Path], Figures]], other: Path, seconds: float) -> dict:
    """Each case on both checkouts, once and then for as long as another pair fits in `seconds`."""
    sides, end = {"this": harness.ROOT, "other": other}, time.monotonic() + seconds
    runs: dict = {name: {side: [] for side in sides} for name in cases}
    took = dict.fromkeys(cases, -float("inf"))
    while due := [name for name in cases if time.monotonic() + took[name] < end]:
        for name in due:
            if (began := time.monotonic()) + took[name] < end:
                for side, checkout in sides.items():
                    runs[name][side].append(cases[name](checkout))
                    print(name, side, runs[name][side][-1], flush=True)
                took[name] = time.monotonic() - began
        sides = dict(reversed(sides.items()))
    return runs


def medians(runs: dict, figure: str) -> list[float]:
    return [statistics.median(run[figure] for run in runs[side]) for side in ("this", "other")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=lambda text: Path(text).resolve())
    parser.add_argument("--minutes", type=float, default=7.5, help="for repeating the cases")
    parser.add_argument("--seconds", type=float, default=6, help="of each measurement; 1 or more")
    parser.add_argument("--sampled", action="store_true", help="a learner paces the writers")
    f = parser.parse_args()
    end = time.monotonic() + 60 * f.minutes
    servers = {
        f"{workload}, {writers} writers": functools.partial(
            serve, seconds=f.seconds, workload=workload, writers=writers, sampled=f.sampled
        )
        for workload in scale.WORKLOADS
        for writers in WRITERS
    }
    with harness.scratch() as folder:
        os.environ["CHORUS_KEY_FILE"] = str(folder / "key")
        local = {"train": functools.partial(train, seconds=1.5 * f.seconds)}
        runs = alternate(local, f.checkout, 60 * f.minutes * _TRAIN_SHARE)
        runs |= alternate(servers, f.checkout, end - time.monotonic())
    ours, theirs = medians(runs["train"], "start_seconds")
    findings = [f"train: starts in {ours:.2f} s against {theirs:.2f} s ({ours - theirs:+.2f} s)"]
    for name, pairs in runs.items():
        counted = "updates" if name == "train" else "inserts"
        ours, theirs = medians(pairs, f"{counted}_per_second")
        findings.append(
            f"{name}: {ours:,.0f} {counted}/s against {theirs:,.0f} ({ours / max(theirs, 1):.0%}), "
            f"the medians of {len(pairs['this'])}"
        )
    harness.keep("port-sampled" if f.sampled else "port", {"runs": runs}, findings)


if __name__ == "__main__":
    main()
