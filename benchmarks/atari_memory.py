"""A real server's memory with a million Atari steps in it.

An actor's writer sends one recording of random play over and over. Reverb shares nothing between
equal chunks, so that takes the memory of new play, in a tenth of the time.
"""

import itertools
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import harness
from common.assembly import layers, resolving
from common.config import experiment
from common.environments import factory
from common.process import runtime
from common.wire import tables
from replay_server import port

CASES = (
    ("atari_dqn", "ALE/Pong-v5"),
    ("atari_dqn", "ALE/Breakout-v5"),
    ("atari_dqn", "ALE/MsPacman-v5"),  # A busy screen.
    ("atari_rainbow", "ALE/Pong-v5"),
)
RECORDED_ROWS = 2000  # For each environment: about two games of Pong.


def mebibytes(pid: int, field: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return round(next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024)


def record(chosen: experiment.Experiment) -> list[Any]:
    from common.specs.rows import Row

    size, random = chosen.config.actor.num_envs, np.random.default_rng(0)
    envs = factory.make_batch(chosen.config.env, chosen.spaces, size, 0)
    step, rows = envs.reset(), []
    for action in random.integers(chosen.spaces.action.counts[0], size=(RECORDED_ROWS, size)):
        rows.append(Row.between(step, action, step := envs.step(action)))
    return rows


def measure(name: str, game: str) -> dict[str, Any]:
    from common.flows.parts.sequence_writer import SequenceWriter
    from common.wire.connection import Connection, ServerLost

    settings = [f"env.id={game}", "replay.samples_per_insert=0"]
    chosen = resolving.resolve(layers.read(name, assignments=settings), {}, 60)
    number, replay = port.pick_free(), chosen.config.replay
    flags = [f"--preset={name}", f"--port={number}", "--interface=lo"]
    flags += [f"--set={each}" for each in settings]
    binary = harness.BIN / "chorus-replay-server"
    with (
        harness.scratch() as folder,
        harness.running(binary, *flags, f"--root_dir={folder}") as server,
    ):
        rows, connection = record(chosen), None
        while connection is None:
            assert server.poll() is None, "the server did not start"
            try:
                connection = Connection(f"127.0.0.1:{number}")
            except ServerLost:
                time.sleep(0.5)
        empty, writer = mebibytes(server.pid, "VmRSS"), SequenceWriter(connection.client, chosen)
        count = replay.capacity * 21 // 20 // chosen.config.actor.num_envs  # So that some go again.
        for row in itertools.islice(itertools.cycle(rows), count):
            assert writer.has_room(60)
            writer.append(row)
        assert writer.flush(60)
        held = connection.info()[tables.EXPERIENCE].current_size * replay.sequences_per_item
        full = mebibytes(server.pid, "VmRSS")
        connection.client.checkpoint()
        peak = mebibytes(server.pid, "VmHWM")
        server.kill()  # Or it would checkpoint again.
    return {"steps": held, "empty_mib": empty, "full_mib": full, "checkpointing_mib": peak}


def main() -> None:
    runtime.load()
    results = {f"{name} on {game}": measure(name, game) for name, game in CASES}
    findings = [
        f"{case}: {r['full_mib']} MiB at {r['steps']:,} steps, and at most "
        f"{r['checkpointing_mib']} in a checkpoint"
        for case, r in results.items()
    ]
    harness.keep("atari_memory", results, findings)


if __name__ == "__main__":
    main()
