"""Compares offline learners from pixels, on the Procgen levels of their logs and on unseen ones."""

import argparse
import itertools
import json
import os
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks import harness
from common.process import machine

GAME = "procgen:starpilot"
LEVELS = {  # Unseen levels are drawn from all those that come after the logged ones.
    "logged": ["env.kwargs.start_level=0", "env.kwargs.num_levels=200"],
    "unseen": ["env.kwargs.start_level=200", "env.kwargs.num_levels=1000000"],
}
_CQL = ["algorithm.name=cql", "algorithm.conservatism=10"]
METHODS = {"bc": ["algorithm.name=bc"], "cql": _CQL} | {
    name: [*_CQL, f"algorithm.representation={name}"]
    for name in ("deepmdp", "vpn", "cssc", "pse", "gsf")
}
SHARED = [
    "algorithm.convolutions=small",
    "algorithm.random_shift=1",  # For every method, so that only the extra loss differs.
    "algorithm.batch_size=128",  # A contrastive loss needs many states to compare.
    "algorithm.learning_rate=0.0015",
    "eval.episodes=0",
]


class Size(NamedTuple):
    teacher_steps: int
    logged_episodes: int
    updates: int
    scored_episodes: int
    seeds: int


FULL = Size(8_000_000, 600, 4000, 200, 3)
TINY = Size(8192, 8, 16, 2, 1)


def chorus(*words: str | Path) -> str:
    return subprocess.check_output([harness.BIN / "chorus", *words], text=True)


def train_and_score(run: Path, size: Size, preset: str, seed: int, *settings: str) -> dict:
    """The last policy's mean return on each set of levels, which is kept beside the run."""
    path = run.with_suffix(".json")
    if not path.exists():
        print(f"Training {run.name}", flush=True)
        harness.timed(*harness.train_command(preset, run, seed, *settings))
        scores = {name: score(run, size.scored_episodes, each) for name, each in LEVELS.items()}
        (partial := run.with_suffix(".partial")).write_text(json.dumps(scores))
        partial.replace(path)
    return json.loads(path.read_text())


def score(run: Path, episodes: int, levels: list[str]) -> float:
    flags = [f"--root_dir={run}", "--policy=latest", f"--env={GAME}", f"--episodes={episodes}"]
    flags += [f"--set={each}" for each in levels]
    return json.loads(chorus("eval", *flags, "--json"))["mean_return"]


def summed_up(name: str, seeds: list[dict[str, float]]) -> str:
    def on(levels: str) -> str:
        means = [each[levels] for each in seeds]
        each = ", ".join(f"{mean:.1f}" for mean in means)
        return f"{statistics.mean(means):.1f} on {levels} levels ({each})"

    return f"{name}: {' and '.join(map(on, LEVELS))}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    doc = "Where the runs are kept. Finished ones are skipped, and others resume."
    default = harness.ROOT / "runs" / "representations"
    parser.add_argument("--runs", type=Path, default=default, help=doc)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    doc = "Only check that each stage works. The scores mean nothing, and are not stored."
    parser.add_argument("--tiny", action="store_true", help=doc)
    asked = parser.parse_args()
    size, folder = (TINY, "tiny") if asked.tiny else (FULL, "full")
    runs = asked.runs.resolve() / folder

    teacher, logs = runs / "teacher", runs / "logs"
    teaching = [f"env.id={GAME}", *LEVELS["logged"], "eval.episodes=0", "stop.seconds=none"]
    teaching += [f"stop.env_steps={size.teacher_steps}"]
    scores = {"teacher": [train_and_score(teacher, size, "procgen_ppo", 0, *teaching)]}
    recording = [f"--root_dir={teacher}", "--explore", f"--episodes={size.logged_episodes}"]
    chorus("collect", *recording, f"--output={logs}")
    chance = [f"--env={GAME}", "--policy=random", f"--episodes={size.scored_episodes}"]
    chorus("collect", *chance, f"--output={runs / 'random'}")
    played = {n: json.loads(chorus("episodes", runs / n, "--json")) for n in ("logs", "random")}
    results = {"size": size._asdict(), **played}
    baselines = [f"{name}: {each['return']['mean']:.1f}" for name, each in played.items()]
    learning = [*SHARED, f"dataset.uri={logs}", f"stop.train_steps={size.updates}"]

    def learn(seed: int, name: str) -> tuple[str, dict[str, float]]:
        run = runs / f"{name}-{seed}"
        return name, train_and_score(run, size, "", seed, *learning, *METHODS[name])

    jobs = itertools.product(range(size.seeds), asked.methods)
    free = sorted(os.sched_getaffinity(0))

    def take_a_core() -> None:
        """A run inherits it, and then starts no more threads than that core can serve."""
        machine.confine(frozenset([free.pop()]))

    with ThreadPoolExecutor(machine.cores(), initializer=take_a_core) as pool:
        for name, scored in pool.map(lambda job: learn(*job), jobs):
            scores.setdefault(name, []).append(scored)
            findings = baselines + [summed_up(*each) for each in scores.items()]
            if not asked.tiny:
                harness.keep("representations", results | {"scores": scores}, findings)
    if asked.tiny:
        print("\n".join(findings))


if __name__ == "__main__":
    main()
