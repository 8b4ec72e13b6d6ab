"""The settings and defaults of DQN's `quantile` recipe."""

import dataclasses
from typing import ClassVar

from common.algorithms.declaration import Algorithm, Convolutions, Defaults, Task
from common.algorithms.shared import options, usual_defaults
from common.algorithms.shared.q_settings import QSettings
from common.spaces import Discrete

_SAMPLES_A_STEP = 4


@dataclasses.dataclass(frozen=True)
class Settings(QSettings):
    recipe: str = options.recipe("quantile")
    n_step: int = 4
    batch_size: int = 64
    learning_rate: float = 1.5e-3
    hidden_sizes: tuple[int, ...] = (256,)
    convolutions: Convolutions = "motion"
    double: bool = False
    dueling: bool = True
    target_update_period: int = 2
    target_update_tau: float = 0.04
    epsilon_end: float = 0.01
    gradient_clipping: float | None = None
    optimizer_epsilon: float | None = 1e-4
    decay_updates: int = options.decay_updates()
    advantage_learning: float = options.advantage_learning(0.8)

    longest_decay_steps: ClassVar[int] = 40_000


def task_defaults(task: Task, settings: Settings) -> Defaults:
    """A slow simulator's steps are used more often. No Atari game is slow enough for that."""
    slow = task.slow and not task.atari
    defaults = usual_defaults.warm_up(task, 10_000, slow=slow)
    if slow:
        defaults |= usual_defaults.SLOW
        defaults["replay.samples_per_insert"] = _SAMPLES_A_STEP * usual_defaults.SLOW_SAMPLES
    if task.atari:
        defaults["algorithm.eval_epsilon"] = 0.001  # A greedy policy may wait for ever to serve.
        defaults["env.kwargs"] = {"terminal_on_life_loss": True}
    return defaults | settings.target_defaults()


ALGORITHM = Algorithm(
    name="dqn",
    settings=Settings,
    action_spaces=(Discrete,),
    task_defaults=task_defaults,
    defaults={
        "replay.samples_per_insert": _SAMPLES_A_STEP,
        "learner.updates_per_call": 8,
        "learner.push_interval_seconds": 0.5,
    },
    gives_errors=True,
    picks_items=True,
)
