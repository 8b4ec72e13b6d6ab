"""Trains each preset that has a target, and scores its best policy on 100 new episodes."""

import argparse
from pathlib import Path

from benchmarks import harness

TARGETS = {  # The mean return, and the seeds.
    "acrobot_dqn": (-90, 3),
    "lunarlander_dqn": (200, 3),
    "halfcheetah_sac": (6000, 1),
    "swingup_sac": (800, 3),
    "cartpole_ppo": (475, 3),
    "pendulum_ppo": (-250, 3),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    doc = "Where the runs are kept. Finished ones are only scored, and others resume."
    parser.add_argument("--runs", type=Path, default=harness.ROOT / "runs" / "presets", help=doc)
    runs, results, findings = parser.parse_args().runs, {}, []
    for name, (target, seeds) in TARGETS.items():
        results[name] = own = [
            harness.train_and_score(name, n, runs / f"{name}-{n}", harness.RESCORE_EPISODES)
            for n in range(seeds)
        ]
        scores = ", ".join(f"{run['rescored']:g} at {run['env_steps']:,} steps" for run in own)
        findings.append(f"{name} (target {target}): {scores}")
    harness.keep("presets", results, findings)


if __name__ == "__main__":
    main()
