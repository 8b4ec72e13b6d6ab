"""Time to a solved policy: each preset against each peer, in turns on the same cores."""

import argparse
import dataclasses
import statistics
from typing import Any

from benchmarks import harness, peer
from benchmarks.peers.job import Job

SEEDS = range(100, 105)


@dataclasses.dataclass(frozen=True)
class Rival:
    library: str
    like_preset: bool
    seeds: int
    threads: tuple[int, int] = (1, 1)  # Torch's for each preset: on two cores, the faster choice.
    longest: float = 150  # Seconds after start-up. A run that is cut there counts with that time.

    def __str__(self) -> str:
        settings = "the preset's" if self.like_preset else "its own"
        return f"{peer.NAMES[self.library]}, {settings} settings"


RIVALS = {
    "sbx-own": Rival("sbx", like_preset=False, seeds=5),
    "sbx": Rival("sbx", like_preset=True, seeds=5),
    "sb3-own": Rival("sb3", like_preset=False, seeds=3, threads=(1, 2)),
    "sb3": Rival("sb3", like_preset=True, seeds=3),
    "rllib-own": Rival("rllib", like_preset=False, seeds=3, longest=60),
    "rllib": Rival("rllib", like_preset=True, seeds=3, threads=(1, 2), longest=60),
}


def solve(rival: Rival, name: str, seed: int) -> dict[str, Any]:
    config = harness.preset(name).to_data() | {"seed": seed}
    threads = rival.threads[harness.PRESETS.index(name)]
    again = config | {"seed": harness.RESCORE_SEED, "eval": {"episodes": harness.RESCORE_EPISODES}}
    with harness.scratch() as folder:
        job = Job(
            rival.library, "solve", config, rival.like_preset, threads, rival.longest, str(folder)
        )
        trained = peer.ask(job)
        scored = peer.ask(dataclasses.replace(job, task="score", config=again))
    return {"seed": seed, **trained, "rescored": scored["rescored"]}


def summarise(runs: list[dict[str, Any]]) -> str:
    keys = ("seconds", "seconds_after_start_up", "env_steps", "rescored")
    medians = ", ".join(f"{key} {statistics.median(run[key] for run in runs)}" for key in keys)
    return f"{sum(run['solved'] for run in runs)} of {len(runs)} solved; median {medians}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="+", choices=RIVALS, default=RIVALS)
    parser.add_argument("--seeds", type=int, choices=range(1, len(SEEDS) + 1), default=len(SEEDS))
    asked = parser.parse_args()
    rivals = [RIVALS[name] for name in asked.peers]
    results, findings = {}, []
    for name in harness.PRESETS:
        runs: dict[str, list] = {str(who): [] for who in ("Chorus", *rivals)}
        for index, seed in enumerate(SEEDS[: asked.seeds]):
            runs["Chorus"].append(harness.solve(name, seed))
            for rival in rivals:
                if index < rival.seeds:
                    runs[str(rival)].append(solve(rival, name, seed))
            print(name, {who: each[index:] for who, each in runs.items()}, flush=True)
        findings += [f"{name}, {who}: {summarise(each)}" for who, each in runs.items()]
        results[name] = runs
    harness.keep("time_to_solve", results, findings)


if __name__ == "__main__":
    main()
