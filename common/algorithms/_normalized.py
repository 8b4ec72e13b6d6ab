"""What the `normalized` recipes of `sac` and `dqn` share."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, Literal

from common import algorithms
from common.algorithms import _recipes
from common.settings import setting
from common.spaces import Box, leaves

Recipe = Literal["classic", "normalized"]
_HORIZONS = 5  # In an episode.
_FEW_INPUTS, _MANY_INPUTS = 6, 64
_WARM_UP_ACTIONS = 40  # The fewest that it tries, however long it holds each.
_FEW_TO_HOLD = 2  # With more joints, a long push throws a body over, and it learns to move so.
_MOST_COPIES = 16
_STEPS_UNDER_WAY = 4000  # In one episode of each copy.


def applies(given: Any, task: algorithms.Task) -> bool:
    if "recipe" in task.given:
        return given.recipe == "normalized"
    return not (_recipes.needs_classic(given, task) or task.large_images)


def hold_steps() -> Any:
    doc = "With the `normalized` recipe, the most steps for which one draw of exploration is held."
    return setting(16, doc, at_least=1, at_most=10_000)


def defaults(
    given: Any, task: algorithms.Task, updates_a_step: float, own: Mapping[str, Any]
) -> dict[str, Any]:
    """With an algorithm's `own`, and its rate of updates for a quick task on a CPU."""
    own = {"recipe": "normalized", "gamma": _discount(task), "normalize_observations": True, **own}
    if task.large_images:
        return {"algorithm": own}
    updates_a_step *= _recipes.SLOW_SAMPLES if task.slow else 2 if task.accelerated else 1
    batch, width = 256 if task.accelerated else 128, _width(task)
    batch = given.batch_size if "batch_size" in task.given else batch
    updates = _recipes.updates_in(task, batch, batch * updates_a_step)
    own |= {"batch_size": batch, "decay_updates": updates}
    if "hidden_sizes" not in task.given:
        # Adam moves each weight by the rate, and so turns a wider unit further.
        own |= {"hidden_sizes": [width, width], "learning_rate": min(1e-3, 0.256 / width)}
    warm_up = _recipes.warm_up_steps(task, 4000, slow=task.slow)
    hold = min(warm_up // _WARM_UP_ACTIONS, 64)
    made: dict[str, Any] = {
        "algorithm": own,
        "actor": {
            "initial_collect_steps": warm_up,
            "warm_up_hold_steps": hold if action_size(task) <= _FEW_TO_HOLD else 1,
        },
        "replay": {"min_size": warm_up, "samples_per_insert": batch * updates_a_step},
    }
    if not task.slow:  # A slow task has these from its kind.
        made["actor"]["num_envs"] = copies = _copies(task)
        if isinstance(task.spaces.action, Box):  # An item has one sequence from each copy.
            made["replay"]["reuse"] = _MOST_COPIES // copies
        made["learner"] = {"updates_per_call": 16}
    return made


def action_size(task: algorithms.Task) -> int:
    return task.spaces.action.size if isinstance(task.spaces.action, Box) else 1


def _episode_steps(task: algorithms.Task) -> int:
    return task.episode_steps or 1000


def _discount(task: algorithms.Task) -> float:
    """It looks a fifth of an episode ahead, but for at least 20 steps and at most 100."""
    return round(min(max(1 - _HORIZONS / _episode_steps(task), 0.95), 0.99), 4)


def _copies(task: algorithms.Task) -> int:
    """More make replay cheaper, but leave each fewer episodes in which to try a better policy."""
    under_way = min(_STEPS_UNDER_WAY, task.budget // 4)
    return 2 ** int(math.log2(min(max(under_way // _episode_steps(task), 4), _MOST_COPIES)))


def _width(task: algorithms.Task) -> int:
    """Doubling it saves steps, but costs a CPU more time than that unless steps are slow."""
    parts = [leaf for _, leaf in leaves(task.spaces.observation)]
    inputs = sum(leaf.size if isinstance(leaf, Box) else sum(leaf.counts) for leaf in parts)
    if inputs <= _FEW_INPUTS:
        return 128 if isinstance(task.spaces.action, Box) or task.accelerated else 64
    if task.accelerated:
        return 512 if inputs >= _MANY_INPUTS else 256
    return 256 if task.slow and inputs >= _MANY_INPUTS else 128
