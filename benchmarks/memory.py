"""Each process's memory over ten times the demo's length, from the moment replay is full."""

import statistics
import time

import psutil

from benchmarks import harness

PRESET = "cartpole_dqn"
SECONDS = 150  # The demo takes under 15.
WINDOW = 10  # Samples, a second apart, averaged at each end.


def main() -> None:
    config = harness.preset(PRESET)
    # Short intervals, so that the run publishes and checkpoints many times.
    settings = [
        "stop.eval_return=none",
        "stop.env_steps=none",
        "publish.interval_seconds=5",
        "checkpoint.interval_seconds=5",
        "checkpoint.replay_interval_seconds=5",
    ]
    samples: dict[str, list[float]] = {}
    with (
        harness.scratch() as folder,
        harness.running(*harness.train_command(PRESET, folder, 0, *settings)) as launcher,
    ):
        while not any(row["replay_size"] >= config.replay.capacity for row in harness.rows(folder)):
            assert launcher.poll() is None, "the run ended early"
            time.sleep(1)
        top = psutil.Process(launcher.pid)
        processes = {each.cmdline()[0].split()[0]: each for each in top.children(recursive=True)}
        for _ in range(SECONDS):
            for name, process in {"launcher": top, **processes}.items():
                samples.setdefault(name, []).append(process.memory_info().rss / 2**20)
            time.sleep(1)
        steps = harness.rows(folder)[-1]["env_steps"]
    results, headlines = {}, []
    for name, series in samples.items():
        first, last = statistics.mean(series[:WINDOW]), statistics.mean(series[-WINDOW:])
        results[name] = [round(value, 1) for value in series[::WINDOW]]
        headlines.append(f"{name}: {first:.0f} MiB to {last:.0f} MiB ({last / first - 1:+.1%})")
    harness.keep("memory", {"env_steps": steps, "resident_mib": results}, headlines)


if __name__ == "__main__":
    main()
