"""What Chorus adds to the work itself: while running, at start-up, and as replay grows."""

import statistics
import sys
import time

from benchmarks import bare, harness
from common.process import runtime

ROUNDS, SECONDS = 3, 8
IMPORTS = {
    "import": "import tensorflow, tf_agents",
    "quick_import": f"import {runtime.__name__} as it; it.load()",  # As Chorus itself does it.
}
# The first is the base line for memory: it holds all but the experience.
CAPACITIES = (10_000, 1_000_000, 10_000_000)


def seconds_to_first_update(name: str) -> float:
    with harness.scratch() as folder:
        began = time.monotonic()
        command = harness.train_command(name, folder, 0, "metrics.interval_seconds=0.02")
        with harness.running(*command) as launcher:
            while not any(row["train_steps"] for row in harness.rows(folder)):
                assert launcher.poll() is None, "the run ended early"
                time.sleep(0.02)
            return time.monotonic() - began


def seconds_to_run(code: str) -> float:
    """Without the interpreter's slow tidying up."""
    return harness.timed(sys.executable, "-c", f"{code}; import os; os._exit(0)")


def when_full(capacity: int) -> dict[str, float]:
    """Random play fills replay, and then the run trains and replaces what it holds."""
    keys = ("replay.capacity", "replay.min_size", "actor.initial_collect_steps")
    settings = (*harness.ENDLESS, *(f"{key}={capacity}" for key in keys))
    return harness.rates("cartpole_dqn", SECONDS, *settings)


def main() -> None:
    results, findings = {}, []
    for name in harness.PRESETS:
        results[name] = rounds = [
            {
                "running": harness.rates(name, SECONDS, *harness.ENDLESS)["updates_per_second"],
                "bare": bare.rate(SECONDS / 2, name),
                "first_update": round(seconds_to_first_update(name), 2),
                **{key: round(seconds_to_run(code), 2) for key, code in IMPORTS.items()},
            }
            for _ in range(ROUNDS)
        ]
        m = {key: statistics.median(each[key] for each in rounds) for key in rounds[0]}
        findings += [
            f"{name}: {m['running']:.0f} updates/s running, {m['bare']:.0f} bare "
            f"({m['running'] / m['bare']:.0%})",
            *(
                f"{name}: {m['first_update']} s to the first update, {key} {m[key]} s "
                f"({m['first_update'] / m[key]:.2f} times)"
                for key in IMPORTS
            ),
        ]
    base, *others = results["capacities"] = [{"capacity": n} | when_full(n) for n in CAPACITIES]
    for each in others:
        size = (each["server_mib"] - base["server_mib"]) * 2**20
        findings.append(
            f"capacity {each['capacity']:,}: {1e6 / each['steps_per_second']:.1f} microseconds and "
            f"{size / (each['capacity'] - base['capacity']):.1f} bytes a step"
        )
    harness.keep("overheads", results, findings)


if __name__ == "__main__":
    main()
