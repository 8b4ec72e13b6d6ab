"""One server under 1 to 64 writers: inserts, samples, weight traffic, its CPU and its memory."""

import argparse
import contextlib
import functools
import statistics
import time
from typing import Any

import psutil

from benchmarks import harness
from common.process import runtime
from common.process.children import Child, call_in_child
from common.wire import tables
from common.wire.messages import Addresses
from replay_server import port

WRITERS = (1, 4, 16, 64)
WARM_UP_SECONDS, SECONDS = 8.0, 10.0
WORKLOADS = {
    "vectors": ["--preset=cartpole_dqn", "--replay_buffer_capacity=1000000"],
    "frames": [
        f"--imports={harness.ROOT / 'benchmarks' / 'scale_envs.py'}",
        "--env=Frames-v0",
        "--replay_buffer_capacity=20000",
        "--samples_per_insert=8",
        "--set=algorithm.n_step=1",
        "--set=algorithm.network=flat",
        "--set=algorithm.batch_size=32",
        "--set=algorithm.hidden_sizes=[256]",  # 7 MB of weights, like the Nature network.
        "--set=learner.updates_per_call=8",
        "--set=actor.num_envs=8",
        "--set=replay.sequences_per_item=4",
    ],
}


def _watch(address: str, pid: int) -> dict[str, float]:
    from common.wire import messages
    from common.wire.connection import Connection, ServerLost, inserts

    while True:
        with contextlib.suppress(ServerLost):
            connection = Connection(address)
            if inserts(connection.info(), tables.EXPERIENCE):
                break
        time.sleep(0.2)
    experiment = connection.read(tables.DESCRIPTION, messages.Description).experiment
    pack, server = experiment.read(address).config.replay.sequences_per_item, psutil.Process(pid)
    time.sleep(WARM_UP_SECONDS)
    size = sum(column.nbytes for column in connection.sample(tables.VARIABLES)[0])

    def totals() -> dict[str, float]:
        info = connection.info()
        experience, weights = (
            info[t].rate_limiter_info for t in (tables.EXPERIENCE, tables.VARIABLES)
        )
        moved = weights.insert_stats.completed + weights.sample_stats.completed
        return {
            "seconds": time.monotonic(),
            "inserts": experience.insert_stats.completed * pack,
            "samples": experience.sample_stats.completed * pack,
            "pulls": weights.sample_stats.completed,
            "weight_megabytes": moved * size / 1e6,
            "server_cpu_seconds": sum(server.cpu_times()[:2]),
        }

    before = totals()
    time.sleep(SECONDS)
    after = totals()
    seconds = after.pop("seconds") - before["seconds"]
    rates = {f"{k}_per_second": round((v - before[k]) / seconds, 2) for k, v in after.items()}
    return rates | {"server_mebibytes": server.memory_info().rss >> 20}


def measure(workload: str, writers: int, *, sampling: bool) -> dict[str, Any]:
    from benchmarks import scale_clients as clients

    number = port.pick_free()
    addresses = Addresses(f"127.0.0.1:{number}")
    flags = [*WORKLOADS[workload], *([] if sampling else ["--samples_per_insert=0"])]
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(harness.scratch())
        own = [f"--root_dir={folder}", f"--port={number}"]
        command = [harness.BIN / "chorus-replay-server", *own, "--interface=lo", *flags]
        server = stack.enter_context(harness.running(*command))
        stack.callback(server.kill)  # Its checkpoint is of no use.
        while not (folder / "server_address").exists():
            time.sleep(0.1)
        works = [functools.partial(clients.learn, addresses, writers, sampling=sampling)]
        works += [functools.partial(clients.write, addresses, task) for task in range(writers)]
        for work in works:
            stack.callback(Child("chorus-benchmark", lambda _, work=work: work()).stop)
        found = call_in_child("chorus-watch", lambda: _watch(addresses.replay, server.pid), list)
    run = {"workload": workload, "sampling": sampling, "writers": writers, **found}
    print(run, flush=True)
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    rounds = parser.parse_args().rounds
    runtime.load()
    cases = [(workload, sampling) for workload in WORKLOADS for sampling in (False, True)]
    runs, findings = [], []
    for workload, sampling in cases:
        own = [measure(workload, n, sampling=sampling) for _ in range(rounds) for n in WRITERS]
        rates = {
            n: statistics.mean(run["inserts_per_second"] for run in own if run["writers"] == n)
            for n in WRITERS
        }
        share, mode = (
            rates[WRITERS[-1]] / max(rates.values()),
            "sampled" if sampling else "unsampled",
        )
        findings.append(
            f"{workload}, {mode}: {share:.0%} of the peak rate at {WRITERS[-1]} writers"
        )
        runs += own
    harness.keep("scale", {"runs": runs}, findings)


if __name__ == "__main__":
    main()
