"""Finds out whether an environment's goals can be relabelled, at the start and during a run."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from common import spaces
from common.environments import repeatability, wrappers
from common.portable import redaction
from common.portable.goals import (
    ACHIEVED,
    CHECK,
    DESIRED,
    ERROR,
    GOES_ON,
    SUCCESS,
    UNKNOWN,
    Check,
    Fault,
)
from common.portable.wrappers import NOTES
from common.spaces import Spaces
from common.specs.evidence import Evidence

_FEWEST_STEPS, _MOST_STEPS, _SECONDS = 3, 1000, 0.3
_ERRORS = 4  # A simulator that fails now and then still has its goals.
_STARTS = 20  # So many episodes do not all begin at their goals.
_SLACK = 1e-5
# How many endings it takes to believe that the goal causes them, where a crash may have.
_SURE_ARRIVALS, _LIKELY_ARRIVALS = 3, 6

_CAUSES = {
    Fault.RAISES: "trying that raised {error}",
    Fault.PAYS_OTHERWISE: "a step did not pay what compute_reward gives. Have that method give the "
    "whole reward, and give any wrapper that changes rewards or goals a compute_reward of its own",
    Fault.ENDS_OTHERWISE: "it is not clear which steps would end an episode. Give it a "
    f"compute_terminated({ACHIEVED}, {DESIRED}, info) that agrees with its steps",
    Fault.IGNORES_GOAL: "compute_reward gives the same for any goal. Have it work from the two "
    "goals as the observation shows them",
    Fault.READS_GOAL_FROM_INFO: "compute_reward reads a part of info that depends on the real "
    "goal. Have it work from its two goals",
}


class Goals(NamedTuple):
    usable: bool = False
    warning: str = ""
    tells_success: bool = False


def cause(fault: int, error: str = "an error in compute_reward or compute_terminated") -> str:
    return _CAUSES[Fault(fault)].format(error=error)


class Audit:
    """Gathers the evidence of real steps, above all on whether an episode ends at its goal."""

    def __init__(self) -> None:
        self.evidence = Evidence()
        self._arrivals: list[float] = []  # The nearness of recent endings that may be at the goal.
        self._exceptions = 0

    def add(self, checks: np.ndarray) -> None:
        """`[environments, fields]`, of the newest step of each."""
        columns = Check(*checks.T)
        went_on = checks[columns.fate == GOES_ON, Check._fields.index("nearness")]
        nearest = float(went_on.max()) if len(went_on) else None
        self._note(fault=int(np.max(columns.fault)), goes_on_at=nearest)
        for row in checks[columns.fate > GOES_ON].tolist():
            self._add_ending(Check(*row))

    def _add_ending(self, check: Check) -> None:
        evidence, nearness = self.evidence, check.nearness
        limit = -np.inf if evidence.goes_on_at is None else evidence.goes_on_at
        nearest = nearness > limit + _SLACK * abs(nearness)
        sure = nearness == 0 if check.success < 0 else bool(check.success)
        # Only the cost of a crash may be missing from `compute_reward`. A prize is a goal's.
        if check.extra > 0 or (check.extra and sure and not evidence.crashes):
            self._note(fault=Fault.PAYS_OTHERWISE)
        elif not (sure or (nearest and check.success < 0)):
            self._note(crashes=True)
        elif check.extra or check.fate != UNKNOWN:
            return
        elif nearest:
            self._arrivals = [*(each for each in self._arrivals if each > limit), nearness]
            del self._arrivals[:-_LIKELY_ARRIVALS]
            doubtful = evidence.crashes and evidence.ends_at is None
            needed = (_SURE_ARRIVALS if doubtful else 1) if sure else _LIKELY_ARRIVALS
            if len(self._arrivals) >= needed:
                self._note(ends_at=max(self._arrivals[-needed:]))
        elif not evidence.crashes:  # Episodes end only at the goal, and yet not always there.
            self._exceptions += 1
            self._note(fault=Fault.ENDS_OTHERWISE * (self._exceptions >= _SURE_ARRIVALS))

    def _note(self, **news: Any) -> None:
        self.evidence = self.evidence.merged(Evidence(**news))


def parts(described: Spaces) -> dict[str, list[int]]:
    """For each of the two goals, its places among the leaves of the observation."""
    paths = [described.own_path(path)[:1] for path, _ in spaces.leaves(described.observation)]
    return {key: [n for n, p in enumerate(paths) if p == (key,)] for key in (ACHIEVED, DESIRED)}


def fit(described: Spaces) -> bool:
    """Whether there is an achieved goal that could stand in for a desired one."""
    leaves = [leaf for _, leaf in spaces.leaves(described.observation)]
    achieved, desired = (
        [(leaves[n].shape, getattr(leaves[n], "starts", ())) for n in places]
        for places in parts(described).values()
    )
    return bool(achieved) and achieved == desired and not described.agents


def assess(env: Any, described: Spaces) -> Goals:
    if not all(parts(described).values()):
        return Goals()
    if described.agents:
        return _unusable("it has several agents")
    if not wrappers.facts(env).has_reward_method:
        return _unusable(f"it has no compute_reward({ACHIEVED}, {DESIRED}, info)")
    if not fit(described):
        return _unusable(f"its {ACHIEVED} and {DESIRED} differ in shape")
    audit, tells_success = Audit(), True
    try:
        for info in _random_steps(env, described):
            audit.add(info[NOTES][CHECK][None])
            tells_success &= SUCCESS in info
            if fault := audit.evidence.fault:
                return _unusable(cause(fault, info.get(ERROR, "")), tells_success)
    except _IgnoresGoal:
        return _unusable(cause(Fault.IGNORES_GOAL), tells_success)
    except Exception as error:
        return _unusable(
            cause(
                Fault.RAISES,
                f"{type(error).__name__}: {redaction.clean(str(error)):.200}".rstrip(":. "),
            )
        )
    return Goals(True, "", tells_success)


def _unusable(why: str, tells_success: bool = False) -> Goals:
    return Goals(False, f"Its goals cannot be relabelled in hindsight, since {why}.", tells_success)


class _IgnoresGoal(Exception):
    pass


def _random_steps(env: Any, described: Spaces) -> Iterator[dict]:
    """The `info` of each. It starts anew until a step's reward has depended on the goal."""
    env, random = wrappers.viewed(env, "hindsight", 1, 1, _MOST_STEPS), np.random.default_rng(0)
    over, depends, steps, errors, end = [True], False, 0, 0, time.monotonic() + _SECONDS
    while not depends or steps < (_MOST_STEPS if time.monotonic() < end else _FEWEST_STEPS):
        if not depends and steps == _STARTS:
            raise _IgnoresGoal
        try:
            if any(over) or not depends:
                observation, info = env.reset(seed=steps + errors)
            action = repeatability.random_action(described, observation, info, random)
            observation, _, *over, info = env.step(action)
        except Exception:
            over, errors = [True], errors + 1
            if errors > _ERRORS + steps:
                raise
            continue
        steps, depends = steps + 1, depends or bool(Check(*info[NOTES][CHECK]).nearness)
        yield info
