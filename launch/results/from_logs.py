"""Judges a run's policy, or a rule, from an archive's episodes."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from actor import players
from common import spaces
from common.archive import sampling
from common.archive.archive import Archive
from common.assembly import datasets
from common.base.errors import UsageError
from common.config import reading
from common.config.experiment import Experiment
from common.portable import rules
from common.spaces import Spaces
from common.specs.step_types import FIRST, MID
from common.wire.weights import Weights
from launch.results import estimates
from learner.estimation import fitted_q
from learner.estimation.logs import Logs


def for_a_rule(archive: Archive) -> Experiment:
    data = {"algorithm": {"name": "random"}, "dataset": {"uri": archive.uri}}
    return Experiment(reading.read_sections(data), archive.spec.spaces, {})


def judge(
    archive: Archive, experiment: Experiment, policy: players.Policy, horizon: int | None
) -> dict[str, Any]:
    recorded = archive.spec.spaces
    _check_fits(recorded, experiment.spaces, archive.uri)
    if isinstance(policy, Weights):
        act, remembers = _of_weights(experiment, policy)
    else:
        act, remembers = _of_rule(experiment, policy)
    sample = sampling.sample(archive)
    if not sample.episodes:
        raise UsageError(f"{archive.uri} holds no episodes. Collect or import some.")
    logged_return = float(sample.returns.mean())
    if reason := fitted_q.obstacle(recorded, remembers=remembers):
        estimate = fitted_q.Estimate(logged_return, reason=reason)
    else:
        logs = Logs(sample.episodes, recorded, experiment.spaces)
        estimate = fitted_q.estimate(logs, act(logs), horizon=horizon)
    return dataclasses.asdict(estimate) | {
        "logged_return": logged_return,
        "episodes": len(sample.returns),
        "fitted_episodes": len(sample.episodes),
        "train_steps": policy.train_step if isinstance(policy, Weights) else None,
    }


def as_text(judged: dict[str, Any]) -> str:
    value, logged = judged["estimated_return"], judged["logged_return"]
    decimals = estimates.digits([logged, value or 0])
    if value is None:
        lines = [f"no estimate, since {judged['reason']}."]
    else:
        low, high = (estimates.as_text(each, None, decimals) for each in judged["interval"])
        within = f" within {judged['horizon']:,} steps" if judged["horizon"] else ""
        middle = estimates.as_text(value, None, decimals)
        lines = [f"estimated return {middle}{within} (95% interval {low} to {high})."]
    mean = estimates.as_text(logged, None, decimals)
    lines.append(f"The logs' true mean return is {mean}, over {judged['episodes']:,} episodes.")
    if judged["coverage"] is not None:
        lines[-1] += f" They cover {int(100 * judged['coverage'] + 1e-6)}% of the policy's steps."
    return "\n".join(lines)


def _check_fits(recorded: Spaces, taken: Spaces, uri: str) -> None:
    lacks_mask = taken.mask_optional and not recorded.mask_in_info
    try:
        datasets.check_fits(recorded, taken.without_mask() if lacks_mask else taken, uri)
    except UsageError:
        raise UsageError(
            f"{uri} holds episodes of {recorded.describe()}, but the policy has "
            f"{taken.describe()}. Give logs of the task that it was trained for."
        ) from None


def _of_weights(experiment: Experiment, weights: Weights) -> tuple[Callable[[Logs], Any], bool]:
    """What gives its action in each row, and whether it has a memory."""
    from learner.estimation import acting

    policies = experiment.make_policies()
    for variable, value in zip(policies.variables, weights.variables, strict=True):
        variable.assign(value)
    return lambda logs: acting.greedy_actions(policies, logs.observation), acting.remembers(
        policies
    )


def _of_rule(
    experiment: Experiment, rule: players.Rule | None
) -> tuple[Callable[[Logs], Any], bool]:
    player = players.make(experiment, rule, 1, 0)

    def act(logs: Logs) -> np.ndarray:
        action, leaves = logs.action.copy(), spaces.flatten(logs.observation)
        for start, rows in zip(logs.starts, logs.lengths + ~logs.terminated, strict=True):
            for row in range(start, start + rows):
                seen = spaces.pack(experiment.spaces.observation, (x[row, None] for x in leaves))
                action[row] = player(seen, np.array([FIRST if row == start else MID]))[0]
        return action

    return act, rule is not None and hasattr(rules.registered.get(rule.name), "reset")
