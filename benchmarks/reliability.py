"""Each preset on ten seeds that were never used for tuning, with its best policy scored again."""

from benchmarks import harness

SEEDS = range(1000, 1010)
GOOD = {"cartpole_dqn": 450, "pendulum_sac": -220}


def main() -> None:
    results, headlines = {}, []
    for name in harness.PRESETS:
        results[name] = runs = []
        for seed in SEEDS:
            runs.append(harness.solve(name, seed))
            print(name, runs[-1], flush=True)
        solved = sum(run["solved"] for run in runs)
        good = sum(run["rescored"] >= GOOD[name] for run in runs)
        headlines.append(
            f"{name}: {solved} of {len(runs)} stopped solved, and {good} then scored {GOOD[name]} "
            f"or better (lowest {min(run['rescored'] for run in runs)})"
        )
    harness.keep("reliability", results, headlines)


if __name__ == "__main__":
    main()
