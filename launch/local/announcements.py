"""The first and last lines that `chorus train` prints."""

import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from common import flows
from common.config import Config
from common.config.experiment import Experiment
from common.storage import metric_rows
from common.storage.run_folder import RunFolder, Summary
from launch.local.display import amount, duration

# The Python API tells from these lines what became of its call.
OPENINGS, ALREADY_FINISHED = ("Training ", "Resuming "), "This run has already finished"


def opening(folder: RunFolder, experiment: Experiment, *, resuming: bool) -> None:
    name, flow = experiment.config.algorithm.name, flows.of(experiment)
    print(f"{OPENINGS[resuming]}{name} on {flow.subject} in {folder}", flush=True)
    if flow.remark:
        print(flow.remark, flush=True)


def finished(folder: RunFolder, config: Config, seconds: float, code: Sequence[str]) -> None:
    summary = folder.read_summary()
    assert summary is not None
    verb = "Solved" if summary.status == "solved" else f"Reached {summary.condition}"
    print(f"{verb} in {duration(seconds)}: {reached(summary)}.")
    if config.dataset.held_out:
        _say_estimate(folder, summary)
    _next_steps(folder, config, summary, code)


def already_finished(
    folder: RunFolder, config: Config, summary: Summary, code: Sequence[str]
) -> None:
    print(f"{ALREADY_FINISHED}: {reached(summary)}.")
    _next_steps(folder, config, summary, code)


def stopped(folder: RunFolder) -> None:
    summary = folder.read_summary()
    print(f"Stopped and saved: {reached(summary)}." if summary else "Stopped.")
    print("Run the same command again to resume.")


def reached(summary: Summary) -> str:
    steps = f"{summary.train_steps:,} updates"
    if summary.env_steps or not summary.train_steps:  # An offline run has none.
        steps = f"{summary.env_steps:,} steps and {steps}"
    if summary.eval_return is None:
        return steps
    cut = f" in episodes cut off at {summary.eval_cut_at:,} steps" if summary.eval_cut_at else ""
    return f"best evaluation return {amount(summary.eval_return)}{cut}, after {steps}"


def _say_estimate(folder: RunFolder, summary: Summary) -> None:
    *_, row = {}, *metric_rows.parse(folder.metrics.read_bytes().splitlines()[-1:])
    if row.get("estimate_train_steps") != summary.train_steps:
        return
    if "estimated_return" in row:
        names = "estimated_return", "estimate_low", "estimate_high", "logged_return"
        value, low, high, logged = (amount(row[name]) for name in names)
        print(
            f"Estimated return {value} ({low} to {high}), on held-out episodes that had {logged}."
        )
    else:
        print(
            "The logs cannot support an estimate of its return. `chorus eval --dataset` says why."
        )


def _next_steps(folder: RunFolder, config: Config, summary: Summary, code: Sequence[str]) -> None:
    """`code` holds the flags that load the user's code."""
    if summary.amiss:
        print(f"But {summary.amiss}.")
    policy = (
        folder.best_policy if folder.best_policy.exists() else folder.policies / "greedy_policy"
    )
    further = [f"{summary.condition}={_further(summary)}"]
    if summary.status == "solved":
        counter = "env_steps" if summary.env_steps else "train_steps"
        further.append(f"stop.{counter}={2 * getattr(summary, counter)}")
    run_flags = [f"--root_dir={folder}", *code]
    changes = [word for each in further for word in ("--set", each)]
    from_logs = ["eval", *run_flags, f"--dataset={config.dataset.uri}"]
    commands = {
        "Score it": ["eval", *run_flags, *([] if config.env.id else ["--env=YOUR_ENV"])],
        **({} if config.env.id else {"Estimate it": from_logs}),
        "Export it": ["export", *run_flags, "--output=policy"],
        "See the curves": ["plot", str(folder)],
        "Train further": ["train", f"--config={folder.config}", *run_flags, *changes],
    }
    print(f"  Policy:         {folder.show(policy)}")
    for label, words in commands.items():
        print(f"  {label + ':':16}{shlex.join([_program('chorus'), *words])}")


def _further(summary: Summary) -> object:
    doubled = {
        "stop.env_steps": 2 * summary.env_steps,
        "stop.train_steps": 2 * summary.train_steps,
        "stop.episodes": 2 * summary.episodes,
        "stop.seconds": round(2 * summary.wall_seconds),
    }
    return doubled.get(summary.condition, "none")


def _program(name: str) -> str:
    """How to call a program of this environment from here, whether it is activated or not."""
    beside = Path(sys.executable).with_name(name)
    on_path = shutil.which(name)
    if not beside.exists() or (on_path and Path(on_path).parent == beside.parent):
        return name
    return str(beside.relative_to(Path.cwd()) if beside.is_relative_to(Path.cwd()) else beside)
