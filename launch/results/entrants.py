"""Turns the names that `chorus compare` is given into policies that share one environment."""

import contextlib
import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from actor import players
from common.assembly import command_line
from common.base.errors import UsageError
from common.config.experiment import Experiment
from common.environments import factory
from common.storage.run_folder import RunFolder
from launch.results import playing, stored_run, tables
from launch.results.stored_run import StoredRun


@dataclasses.dataclass(frozen=True)
class Entrant:
    name: str
    runs: Sequence[StoredRun] = ()  # They differ only in their seed. A rule has none.
    rule: players.Rule | None = None

    @property
    def kind(self) -> str:
        return ("rule", "run", "seeds")[min(len(self.runs), 2)]


def find(text: str, name: str, stack: contextlib.ExitStack) -> list[Entrant]:
    """A rule, a run, or one entrant for each experiment below a folder. `stack` holds them open."""
    is_rule = players.is_rule(text)
    runs = [] if is_rule and not os.path.isdir(text) else _runs(text, stack)
    if is_rule and runs:
        raise UsageError(
            f"{text} is both a rule and a folder of runs. Write ./{text} for the folder. For the "
            "rule, rename one of them."
        )
    if is_rule:
        return [Entrant(name, rule=players.rule(text))]
    if not runs:
        advice = "" if "/" in text else f" {players.about_rules(text)}"
        raise UsageError(f"{text} holds no run, and is no rule.{advice}")
    groups = tables.groups(runs, _apart_from_seed)
    if len(groups) == 1:
        return [Entrant(name, runs)]
    parents = [group[0].folder.root.parent for group in groups]
    entrants = []
    for group, parent in zip(groups, parents, strict=True):
        whole = parents.count(parent) == 1 and len(group) > 1
        place = (parent if whole else group[0].folder.root).relative_to(Path(text).expanduser())
        entrants.append(Entrant(str(name / place), group))
    return entrants


def _runs(text: str, stack: contextlib.ExitStack) -> list[StoredRun]:
    run = stack.enter_context(stored_run.opened(command_line.run_folder(text)))
    if run.folder.stored_experiment() is not None:
        return [run]
    root, name = run.folder.root, run.folder.record_file.name
    # A pattern of `**` alone would pass over links to runs.
    paths = sorted({*root.glob(f"**/{name}"), *root.glob(f"*/{name}")})
    below = [StoredRun(RunFolder(path.parent)) for path in paths]
    return [each for each in below if each.folder.stored_experiment() is not None]


def _apart_from_seed(run: StoredRun) -> tuple[Path, str]:
    config = dataclasses.replace(run.experiment().config, seed=0, archive=None)  # type: ignore[arg-type]
    return run.folder.root.parent, repr(config)


def experiments(
    runs: Sequence[StoredRun], env_id: str | None, changes: Sequence[str], deadline_seconds: float
) -> tuple[Experiment, dict[StoredRun, Experiment]]:
    """The one that rules play in, and each run's. All have the same environment."""
    if not runs:
        if not env_id:
            raise UsageError("Rules have no environment of their own. Name one with --env.")
        return playing.without_run(env_id, changes, deadline_seconds), {}
    placed = [run for run in runs if run.experiment().config.env.id] or runs[:1]
    chosen = {run: playing.for_scoring(run, env_id, changes, deadline_seconds) for run in placed}
    first = chosen[placed[0]]
    for run, experiment in chosen.items():
        ours, theirs = _conditions(first), _conditions(experiment)
        if keys := sorted(key for key in {*ours, *theirs} if ours.get(key) != theirs.get(key)):
            way = "--env=ID" if "env.id" in keys else f"--set {keys[0]}=VALUE"
            raise UsageError(
                f"{placed[0].folder} and {run.folder} differ in {', '.join(keys)}, so they would "
                f"not meet the same episodes. Choose for all of them, with {way}."
            )
    keys = list(dict.fromkeys(k for run in runs for k in run.experiment().config.env.info_keys))
    keys = list(dict.fromkeys([*first.config.env.info_keys, *keys]))
    env = dataclasses.replace(first.config.env, info_keys=tuple(keys))
    for run in runs:
        experiment = chosen.get(run) or playing.alongside(run, first, deadline_seconds)
        config = dataclasses.replace(experiment.config, env=env, eval=first.config.eval)
        chosen[run] = dataclasses.replace(experiment, config=config)
    return chosen[placed[0]], chosen


def _conditions(experiment: Experiment) -> dict[str, Any]:
    """The settings that decide what an episode is."""
    env, scoring = factory.for_evaluation(experiment.config), experiment.config.eval
    return {
        "env.id": env.id,
        "env.raw": env.raw,
        "env.competitive": bool(env.competitive),
        "eval.max_episode_steps": scoring.max_episode_steps,
        "eval.fresh_envs": bool(scoring.fresh_envs),
        **{f"env.kwargs.{key}": repr(value) for key, value in env.kwargs.items()},
    }
