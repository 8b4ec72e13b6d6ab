"""What it costs to step the environments in another interpreter, with one worker."""

import statistics

from benchmarks import harness
from benchmarks.archives import rate, train

_PAIRS, _SECONDS = 3, 8
RUNS = {
    "cartpole_dqn": ["--preset=cartpole_dqn"],
    "cartpole_ppo": ["--preset=cartpole_ppo"],
    # Any argument keeps it from being stepped as one array, and so it is like a user's own task.
    "cartpole_ppo, copy by copy": [
        "--preset=cartpole_ppo",
        "--set=env.kwargs.max_episode_steps=500",
    ],
    "CartPole-v1 with the defaults": ["--env=CartPole-v1", "--set=algorithm.recipe=classic"],
}


def steps_per_second(flags: list[str]) -> int:
    endless = [f"--set={each}" for each in harness.ENDLESS]
    with harness.scratch() as folder:
        harness.timed(*train(folder, _SECONDS, *flags, *endless))
        return round(rate(folder, "env_steps"))


def main() -> None:
    other = f"--env_python={harness.ROOT / '.venv-other'}"
    results, findings = {}, []
    for name, flags in RUNS.items():
        pairs = [
            (steps_per_second(flags), steps_per_second([*flags, other])) for _ in range(_PAIRS)
        ]
        results[name], plain = pairs, statistics.median(own for own, _ in pairs)
        kept = sorted(apart / own for own, apart in pairs)
        findings.append(
            f"{name}: {plain:,} steps/s, and {statistics.median(kept):.0%} of that with "
            f"--env_python ({kept[0]:.0%} to {kept[-1]:.0%})"
        )
    harness.keep("env_python", results, findings)


if __name__ == "__main__":
    main()
