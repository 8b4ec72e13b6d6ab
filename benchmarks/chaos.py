"""Deals 50 seeded kills and freezes to one run, which must stay consistent and end solved."""

import argparse
import collections
import itertools
import json
import random
import signal
import time

from benchmarks import by_hand, harness

FAULTS = 50
SETTINGS = [
    "stop.env_steps=none",
    "checkpoint.interval_seconds=1",
    "checkpoint.replay_interval_seconds=2",
    "publish.interval_seconds=1",
]
# The preset would solve before the second fault. So its goal is set only with the last one, and
# only weights that come after that are allowed to meet it.
GOAL = harness.preset("cartpole_dqn").stop.eval_return
WHILE_STRUCK = ["stop.eval_return=none", "eval.max_episode_steps=400"]


def strike(run: by_hand.Run, dice: random.Random) -> str:
    """One fault, which may well land while the victim is still starting or recovering."""
    time.sleep(dice.uniform(0, 8))
    role, kind = dice.choice(list(run.commands)), dice.choice(["kill", "freeze"])
    for name, process in run.processes.items():
        assert process.poll() is None, (run.folder / f"{name}.log").read_text()[-2000:]
    if kind == "kill":
        run.stop(role)
        time.sleep(dice.uniform(0, 2))
        run.start(role)
    else:
        run.processes[role].send_signal(signal.SIGSTOP)
        time.sleep(dice.uniform(0.5, 6))
        run.processes[role].send_signal(signal.SIGCONT)
    return f"{kind} {role}"


def check_counters(rows: list[dict], summary: dict) -> float:
    """Returns the samples per step over the whole run."""
    counters = [(row["train_steps"], row["env_steps"], row["wall_seconds"]) for row in rows]
    for before, after in itertools.pairwise(counters):
        assert before[:2] != after[:2] and all(
            a <= b for a, b in zip(before, after, strict=True)
        ), (before, after)
    best = [row["best_eval_return"] for row in rows if "best_eval_return" in row]
    assert best[-1] == summary["eval_return"]
    assert counters[-1][:2] == (summary["train_steps"], summary["env_steps"])
    return (
        summary["train_steps"]
        * harness.preset("cartpole_dqn").algorithm.batch_size
        / summary["env_steps"]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    dice, began, faults = random.Random(seed), time.monotonic(), []
    with by_hand.started([*SETTINGS, *WHILE_STRUCK, f"seed={seed}"], actors=2) as run:
        for number in range(1, FAULTS + 1):
            faults.append(strike(run, dice))
            print(number, faults[-1], "at update", run.train_steps(), flush=True)
        recovery = run.seconds_to_go_on()
        run.stop("server")
        run.commands["server"] += [
            "--set",
            f"stop.eval_return={GOAL}",
            "--set",
            "eval.max_episode_steps=500",
        ]
        run.start("server")
        run.until(lambda: all(each.poll() is not None for each in run.processes.values()), 900)
        statuses = {role: process.returncode for role, process in run.processes.items()}
        summary = json.loads((run.learner_dir / "summary.json").read_text())
        assert summary["status"] == "solved" and not any(statuses.values()), (summary, statuses)
        ratio = check_counters(harness.rows(run.learner_dir), summary)
        score = harness.rescore(run.learner_dir / "policies" / "best_policy", "CartPole-v1")
    headlines = [
        f"faults: {dict(sorted(collections.Counter(faults).items()))}",
        f"solved after {time.monotonic() - began:.0f} s; best_policy then scored {score:.1f}",
        f"no doubled or backward row; {ratio:.1f} samples a step; going on took {recovery} s",
    ]
    harness.keep(f"chaos-seed-{seed}", {"summary": summary, "faults": faults}, headlines)


if __name__ == "__main__":
    main()
