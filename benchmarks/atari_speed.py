"""Pong's frames/s against Stable-Baselines3, and the running learner against its bare step."""

import argparse
import json
import statistics
import subprocess
import sys
import time

import numpy as np

from benchmarks import harness
from common import config, defaults, experiment, machine, runtime

PRESETS = ("atari_dqn", "pong_fast")
ROUNDS, SECONDS = 3, 15
# Training starts at once, every action comes from the network, and nothing is evaluated.
STEADY = (
    "env.id=PongNoFrameskip-v4",
    "actor.initial_collect_steps=0",
    "replay.min_size=500",
    "algorithm.epsilon_start=0.01",
    "eval.episodes=0",
    "metrics.interval_seconds=1",
)


def running(name: str) -> dict[str, float]:
    """Rates between two rows of metrics, from a few seconds after the first update."""
    with (
        harness.scratch() as folder,
        harness.running(*harness.train_command(name, folder, 0, *STEADY)) as launcher,
    ):
        while True:
            assert launcher.poll() is None, "the run ended early"
            rows = [row for row in harness.rows(folder) if row["train_steps"]][3:]
            if rows and (seconds := rows[-1]["wall_seconds"] - rows[0]["wall_seconds"]) >= SECONDS:
                break
            time.sleep(1)
    updates, frames = ((rows[-1][k] - rows[0][k]) / seconds for k in ("train_steps", "env_frames"))
    # Actors lead or lag by the limiter's slack. What the ratio ties to the updates counts.
    return {"updates": updates, "frames": min(frames, 4 * steps_per_update(name) * updates)}


def steps_per_update(name: str) -> int:
    preset = harness.preset(name)
    return round(preset.algorithm.batch_size / (preset.replay.samples_per_insert or 1))


def bare_step(name: str) -> float:
    """Updates/s on one batch in memory, with the threads that `chorus train` gives the learner."""
    chosen = experiment.resolve(experiment.gather(name, assignments=STEADY), {}, 60)
    runtime.load()
    runtime.use_cpu(defaults.learner_threads(chosen.config.algorithm, chosen.spaces, actors=1))
    import tensorflow as tf

    from learner.trainer import Trainer

    trainer, random = Trainer(chosen), np.random.default_rng(0)
    trainer.compile()
    items = [tf.constant(random.integers(2, size=s.shape), s.dtype) for s in trainer.item_specs]
    each, updates = chosen.config.learner.updates_per_call, 0
    trainer.train(items, each)
    began = time.monotonic()
    while time.monotonic() - began < SECONDS / 2:
        trainer.train(items, each)
        updates += each
    return updates / (time.monotonic() - began)


def peer(preset: config.Config, name: str, threads: int) -> float:
    own = preset.algorithm
    flags = {
        "hidden": own.hidden_sizes[0],
        "batch": own.batch_size,
        "n_step": own.n_step,
        "steps_per_update": steps_per_update(name),
        "threads": threads,
        "seconds": SECONDS,
    }
    command = [*harness.peer("sb3_atari"), own.convolutions]
    return _output(*command, *(f"--{key}={value}" for key, value in flags.items()))


def _output(*command: object) -> float:
    return json.loads(subprocess.check_output(list(map(str, command)), stderr=subprocess.DEVNULL))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bare", help="Only print this preset's bare updates/s.")
    if name := parser.parse_args().bare:
        print(bare_step(name))
        return
    results, findings = {}, []
    for name in PRESETS:
        preset = harness.preset(name)
        by_threads = {n: peer(preset, name, n) for n in {1, machine.cores()}}
        threads, rounds = max(by_threads, key=by_threads.__getitem__), []
        for index in range(ROUNDS):
            theirs = peer(preset, name, threads) if index else by_threads[threads]
            ours = running(name)
            bare = _output(sys.executable, "-m", "benchmarks.atari_speed", f"--bare={name}")
            rounds.append(ours | {"bare_updates": bare, "sb3_frames": theirs})
            print(name, rounds[-1], flush=True)
        m = {key: statistics.median(each[key] for each in rounds) for key in rounds[0]}
        findings += [
            f"{name}: {m['updates']:.1f} updates/s running, {m['bare_updates']:.1f} bare "
            f"({m['updates'] / m['bare_updates']:.0%})",
            f"{name}: {m['frames']:.0f} frames/s, SB3 {m['sb3_frames']:.0f} with {threads} threads "
            f"({m['frames'] / m['sb3_frames']:.2f} times)",
        ]
        results[name] = {"rounds": rounds, "sb3_frames_by_threads": by_threads}
    harness.keep("atari_speed", results, findings)


if __name__ == "__main__":
    main()
