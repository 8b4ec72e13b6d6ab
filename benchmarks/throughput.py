"""Updates/s of the whole system, and steps/s of one actor, against TF-Agents' stock loop.

Both sides get the preset's network, batch, n-step and ratio, and both are measured the same way:
from outside, at the Reverb server.
"""

import contextlib
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import harness
from common.assembly import layers
from common.config import reading
from common.process import runtime
from common.wire import tables
from replay_server import port as ports

PRESET = "cartpole_dqn"
SECONDS = 20
ROUNDS = 3
FREE_RUNNING = ["replay.samples_per_insert=0"]


@contextlib.contextmanager
def stock(folder: Path, port: int, settings: list[str], *, learning: bool) -> Iterator[None]:
    data = reading.from_data(layers.gather(PRESET, assignments=settings)).to_data()
    script = harness.ROOT / "benchmarks" / "peers" / "stock_loop.py"
    with contextlib.ExitStack() as stack:
        for role in ["server", "actor"] + ["learner"] * learning:
            arguments = (role, port, json.dumps(data | {"root_dir": str(folder)}))
            stack.enter_context(harness.running(sys.executable, script, *arguments))
        yield


@contextlib.contextmanager
def chorus(folder: Path, port: int, settings: list[str], *, learning: bool) -> Iterator[None]:
    address = f"--replay_buffer_server_address=127.0.0.1:{port}"
    changes = [word for each in settings for word in ("--set", each)]
    server = [f"--preset={PRESET}", *changes, f"--port={port}", "--interface=lo"]
    server.append("--allow_anyone")  # For the client that measures both systems.
    with (
        harness.running(harness.BIN / "chorus-replay-server", *server, f"--root_dir={folder}"),
        harness.running(
            harness.BIN / "chorus-learner", address, f"--root_dir={folder}", "--threads=1"
        ) as learner,
        harness.running(harness.BIN / "chorus-actor", address, "--task=0"),
    ):
        if not learning:  # It was needed only to push weights.
            wait_until(lambda: any(row["train_steps"] for row in harness.rows(folder)))
            learner.terminate()
            learner.wait()
        yield


def wait_until(done: Callable[[], object]) -> None:
    end = time.monotonic() + 180
    while not done():
        assert time.monotonic() < end, "the system did not start"
        time.sleep(0.5)


def measure(system: Callable, *, learning: bool) -> float:
    """Updates/s if `learning`, or else the steps/s that a lone actor gets into Reverb."""
    import reverb

    port, settings = ports.pick_free(), [*harness.ENDLESS, *FREE_RUNNING * (not learning)]
    with harness.scratch() as folder, system(folder, port, settings, learning=learning):
        client = reverb.Client(f"127.0.0.1:{port}")

        def count() -> tuple[int, float]:
            if learning:
                weights = next(client.sample(tables.VARIABLES, emit_timesteps=False))
                return weights.data[-1].item(), time.monotonic()
            limiter = client.server_info(120)[tables.EXPERIENCE].rate_limiter_info
            return limiter.insert_stats.completed, time.monotonic()

        wait_until(lambda: count()[0] > 100)
        time.sleep(5)
        before, began = count()
        time.sleep(SECONDS)
        after, ended = count()
        rate = (after - before) / (ended - began)
        if learning:
            return rate
        # A sequence that starts between two episodes holds no step, and does not count.
        items = client.sample(tables.EXPERIENCE, 1000, emit_timesteps=False)
        return rate * statistics.mean(int((item.data[0][0] != 2).sum()) for item in items)


def main() -> None:
    runtime.load()
    results, headlines = {}, []
    for name, learning in (
        ("updates/s of the whole system", True),
        ("steps/s of one actor", False),
    ):
        results[name] = rates = {"chorus": [], "stock": []}
        for _ in range(ROUNDS):
            for system in (chorus, stock):
                rates[system.__name__].append(round(measure(system, learning=learning), 1))
                print(name, rates, flush=True)
        ours, theirs = map(statistics.median, rates.values())
        headlines.append(
            f"{name}: Chorus {ours:.0f}, stock {theirs:.0f} ({ours / theirs:.1f} times)"
        )
    envs = harness.preset(PRESET).actor.num_envs
    headlines.append(f"The Chorus actor steps {envs} environments; the stock actor steps one.")
    harness.keep("throughput", results, headlines)


if __name__ == "__main__":
    main()
