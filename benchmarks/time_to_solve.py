"""Time to a solved policy: each preset against Stable-Baselines3, in turns on the same cores."""

import json
import statistics
from typing import Any

from benchmarks import harness

SEEDS = range(100, 105)
PEER = harness.peer("sb3_solve")
# Torch's threads: on two cores, the faster choice for each task.
PEER_THREADS = {"cartpole_dqn": 1, "pendulum_sac": 2}


def solve_with_peer(name: str, seed: int) -> dict[str, Any]:
    config = harness.preset(name)
    rule = [
        f"--episodes={config.eval.episodes}",
        f"--interval={config.eval.interval_env_steps}",
        f"--threshold={config.stop.eval_return}",
    ]
    with harness.scratch() as folder:
        task = [config.env.id, folder]
        seconds = harness.timed(
            *PEER, "train", *task, f"--seed={seed}", f"--threads={PEER_THREADS[name]}", *rule
        )
        again = [f"--seed={harness.RESCORE_SEED}", f"--episodes={harness.RESCORE_EPISODES}"]
        harness.timed(*PEER, "score", *task, *again)
        trained, scored = (
            json.loads((folder / f"{n}.json").read_text()) for n in ("train", "score")
        )
    return {"seed": seed, "seconds": round(seconds, 1), **trained, **scored}


def main() -> None:
    results, headlines = {}, []
    for name in harness.PRESETS:
        runs: dict[str, list] = {"chorus": [], "sb3": []}
        for seed in SEEDS:
            for who, solve in (("chorus", harness.solve), ("sb3", solve_with_peer)):
                runs[who].append(solve(name, seed))
                print(name, who, runs[who][-1], flush=True)
        for key in ("seconds", "seconds_after_start_up", "rescored"):
            ours, theirs = (statistics.median(run[key] for run in runs[who]) for who in runs)
            ratio = f" ({theirs / ours:.1f} times)" if key != "rescored" else ""
            headlines.append(f"{name}, median {key}: Chorus {ours}, SB3 {theirs}{ratio}")
        results[name] = runs
    harness.keep("time_to_solve", results, headlines)


if __name__ == "__main__":
    main()
