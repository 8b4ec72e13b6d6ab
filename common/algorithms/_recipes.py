"""The choice between the recipes of `sac` and `dqn`, and what all but `classic` share."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from common import algorithms, settings
from common.base import registry
from common.settings import setting

if TYPE_CHECKING:
    import tensorflow as tf

TUNE_CLASSIC = {"reward_scale", "loss", "target_update_period", "target_update_tau", "lstm_size"}
_IGNORED = {
    "classic": ("advantage_learning", "decay_updates", "hold_steps"),
    "normalized": ("loss", "reward_scale"),
    "quantile": ("loss", "hold_steps"),
}
SLOW_SAMPLES = 4  # A slow simulator's steps are each sampled this many times as often.
_FINAL_RATE = 0.3  # Of the first. It is no smaller, so that a run that is extended still learns.


def recipe(others: str = "") -> Any:
    doc = (
        "`normalized` scales rewards and observations by itself, predicts distributions of returns "
        "with batch-normalised networks, and holds its exploration over several steps. A new run "
        "gets it, unless it has large images, is offline, has a network of your own, or is given a "
        "setting that was made for `classic`."
    )
    return setting("classic", doc + others, fixed=True)


def recipe_of(own: algorithms.Settings) -> str:
    """It is empty for an algorithm that has only one."""
    return "" if algorithms.get(own.name).foreign else getattr(own, "recipe", "")


def ignored(own: algorithms.Settings) -> list[str]:
    """The settings that were changed, though the recipe makes no use of them."""
    fields = settings.fields(own)
    keys = (key for key in _IGNORED.get(recipe_of(own), ()) if key in fields)
    return [key for key in keys if getattr(own, key) != fields[key].default]


def uses(own: algorithms.Settings, key: str) -> bool:
    """Whether the algorithm has that setting, and its recipe makes use of it."""
    return hasattr(own, key) and key not in _IGNORED.get(recipe_of(own), ())


def needs_classic(given: Any, task: algorithms.Task) -> bool:
    """Whoever gives a setting of the classic recipe has tuned for that one, or needs it."""
    # A user's network may count on raw observations, and on when it is in training mode.
    tuned = task.given & TUNE_CLASSIC or given.network not in registry.BUILT_IN_NETWORKS
    return bool(tuned or task.offline)


def warm_up_steps(task: algorithms.Task, most: int, *, slow: bool) -> int:
    """The random steps before the first update."""
    return 200 if slow else min(max(task.budget // 8, 400), most)


def decay_updates() -> Any:
    doc = (
        "The updates over which the learning rate falls to 0.3 of its first value. In the "
        "`classic` recipe it does not fall."
    )
    return setting(100_000, doc, at_least=1)


def updates_in(task: algorithms.Task, batch: int, samples_a_step: float) -> int:
    """Those of the run's budget, at the recipe's ratio unless the user gave one."""
    updates = task.budget * (task.samples_a_step or samples_a_step) / batch
    return math.ceil(min(task.updates or math.inf, updates, 2**53))


def learning_rate(own: Any, train_step: tf.Variable) -> Any:
    from common.models import optimizers

    return optimizers.falling(own.learning_rate, _FINAL_RATE, train_step, own.decay_updates)
