"""What it costs to step the environments in another interpreter, with one worker."""

import statistics

from benchmarks import harness
from benchmarks.archives import rate, train

_PAIRS, _SECONDS = 3, 8
# Any argument keeps CartPole from being stepped as one array, and so it is like a user's own task.
_FLAGS = ("--preset=cartpole_ppo", "--set=env.kwargs.max_episode_steps=500")


def steps_per_second(*flags: str) -> int:
    endless = [f"--set={each}" for each in harness.ENDLESS]
    with harness.scratch() as folder:
        harness.timed(*train(folder, _SECONDS, *_FLAGS, *flags, *endless))
        return round(rate(folder, "env_steps"))


def main() -> None:
    other = f"--env_python={harness.ROOT / '.venv-other'}"
    pairs = [(steps_per_second(), steps_per_second(other)) for _ in range(_PAIRS)]
    kept = sorted(apart / plain for plain, apart in pairs)
    finding = (
        f"{statistics.median(kept):.0%} of the steps a second are kept with --env_python "
        f"({kept[0]:.0%} to {kept[-1]:.0%})"
    )
    harness.keep("env_python", {"steps_per_second": pairs}, [finding])


if __name__ == "__main__":
    main()
