"""Trains each preset that has a target, and scores its best policy on 100 new episodes."""

import argparse
from pathlib import Path

from benchmarks import harness

TARGETS = {  # A preset with any changes to it: the mean return, and the seeds.
    "acrobot_dqn": (-90, 3),
    "lunarlander_dqn": (200, 3),
    "halfcheetah_sac": (6000, 1),
    "swingup_sac": (800, 3),
    "cartpole_ppo": (475, 3),
    "pendulum_ppo": (-250, 3),
    "pendulum_sac_v1": (-250, 3),
    "pendulum_pcl": (-250, 3),
    "pendulum_asac": (-250, 3),
    "pendulum_ddpg algorithm.cross_norm=true": (-250, 3),
    "pendulum_sac algorithm.cross_norm=true": (-250, 3),
    "pendulum_sac algorithm.path_consistency=true": (-250, 3),
}


def _finding(case: str, runs: list[dict]) -> str:
    scores = ", ".join(f"{run['rescored']:g} at {run['env_steps']:,} steps" for run in runs)
    return f"{case} (target {TARGETS[case][0]}): {scores}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    doc = "Where the runs are kept. Finished ones are only scored, and others resume."
    parser.add_argument("--runs", type=Path, default=harness.ROOT / "runs" / "presets", help=doc)
    parser.add_argument("--cases", nargs="+", choices=TARGETS, default=list(TARGETS))
    asked, results = parser.parse_args(), harness.kept("presets").get("runs", {})
    for case in asked.cases:
        name, *settings = case.split()
        folder, episodes = asked.runs / case.replace(" ", "-"), harness.RESCORE_EPISODES
        results[case] = [
            harness.train_and_score(name, seed, folder / str(seed), episodes, *settings)
            for seed in range(TARGETS[case][1])
        ]
        harness.keep("presets", {"runs": results}, [_finding(*each) for each in results.items()])


if __name__ == "__main__":
    main()
