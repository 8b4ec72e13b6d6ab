"""What the `normalized` recipes of `sac` and `dqn` share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from common import algorithms
from common.settings import setting

if TYPE_CHECKING:
    import tensorflow as tf

Recipe = Literal["classic", "normalized"]
_FINAL_RATE = 0.3  # Of the first. It is no smaller, so that a run that is extended still learns.
_HORIZONS = 5  # In an episode.


def recipe() -> Any:
    doc = (
        "`normalized` scales rewards and observations by itself, predicts distributions of returns "
        "with batch-normalised networks, and holds its exploration over several steps."
    )
    return setting("classic", doc, fixed=True)


def hold_steps() -> Any:
    doc = "With the `normalized` recipe, the most steps for which one draw of exploration is held."
    return setting(16, doc, at_least=1, at_most=10_000)


def decay_updates() -> Any:
    doc = (
        "With the `normalized` recipe, the updates over which the learning rate falls to 0.3 of "
        "its first value."
    )
    return setting(100_000, doc, at_least=1)


def learning_rate(settings: Any, train_step: tf.Variable) -> Any:
    import tensorflow as tf

    def now() -> tf.Tensor:
        done = tf.minimum(tf.cast(train_step, tf.float32) / settings.decay_updates, 1.0)
        return settings.learning_rate * (1 - (1 - _FINAL_RATE) * done)

    return now


def discount(task: algorithms.Task) -> float:
    """It looks a fifth of an episode ahead, but for at least 20 steps and at most 100."""
    return round(min(max(1 - _HORIZONS / (task.episode_steps or 1000), 0.95), 0.99), 4)


def warm_up(task: algorithms.Task) -> int:
    return 200 if task.slow else min(max(task.budget // 8, 400), 4000)


def warm_up_hold(steps: int) -> int:
    """The longest hold, such that a warm-up of `steps` still tries many actions."""
    return min(steps // 40, 64)
