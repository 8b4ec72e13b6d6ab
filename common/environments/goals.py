"""Finds out whether an environment's goals can be relabelled in hindsight."""

import time
from typing import Any, NamedTuple

import numpy as np

from common import spaces
from common.bare import redaction
from common.bare.goals import ACHIEVED, DESIRED, UNEXPLAINED
from common.bare.wrappers import NOTES
from common.environments import repeatability, wrappers
from common.spaces import Spaces

_FEWEST_STEPS, _MOST_STEPS, _SECONDS = 3, 50, 0.5
_ROUNDING = 1e-3
_ERRORS = 4  # A simulator that fails now and then still has its goals.
SUCCESS = "is_success"  # In `info`, by convention.


class Goals(NamedTuple):
    usable: bool = False
    warning: str = ""
    tells_success: bool = False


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


def examine(env: Any, described: Spaces) -> Goals:
    if not all(parts(described).values()):
        return Goals()
    if described.agents:
        return _unusable("it has several agents")
    if not wrappers.facts(env).has_reward_method:
        return _unusable(f"it has no compute_reward({ACHIEVED}, {DESIRED}, info)")
    if not fit(described):
        return _unusable(f"its {ACHIEVED} and {DESIRED} differ in shape")
    try:
        infos = _play(env, described)
    except Exception as error:
        cause = redaction.clean(str(error))
        return _unusable(f"trying that raised {type(error).__name__}: {cause:.200}".rstrip(":. "))
    warning = ""
    if np.median([info[NOTES][UNEXPLAINED] for info in infos]) > _ROUNDING:
        warning = (
            "Its rewards differ from what its compute_reward gives. Relabelled steps keep the "
            "difference, which is right only if that does not depend on the goal. If a wrapper "
            "changes rewards or goals, give it a compute_reward of its own."
        )
    return Goals(True, warning, all(SUCCESS in info for info in infos))


def _unusable(cause: str) -> Goals:
    return Goals(warning=f"Its goals cannot be relabelled in hindsight, since {cause}.")


def _play(env: Any, described: Spaces) -> list[dict]:
    """The `info` of some random steps."""
    env, random = wrappers.viewed(env, "hindsight", 1, 1, _MOST_STEPS), np.random.default_rng(0)
    infos: list[dict] = []
    over, errors, end = [True], 0, time.monotonic() + _SECONDS
    while len(infos) < (_MOST_STEPS if time.monotonic() < end else _FEWEST_STEPS):
        try:
            if any(over):
                observation, info = env.reset()
            action = repeatability.random_action(described, observation, info, random)
            observation, _, *over, info = env.step(action)
            infos.append(info)
        except Exception:
            over, errors = [True], errors + 1
            if errors > _ERRORS + len(infos):
                raise
    return infos
