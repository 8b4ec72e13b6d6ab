"""The settings and defaults of DQN's `classic` recipe."""

import dataclasses
from typing import Literal

from common.algorithms.declaration import Algorithm, Defaults, Task
from common.algorithms.shared import options, q_settings, usual_defaults
from common.algorithms.shared.memory_settings import MemorySettings
from common.algorithms.shared.q_settings import QSettings
from common.settings import setting
from common.spaces import Discrete


@dataclasses.dataclass(frozen=True)
class Settings(QSettings, MemorySettings):
    recipe: str = options.recipe("classic")
    loss: Literal["squared", "huber"] = setting("squared", "The loss on the TD error.")


def task_defaults(task: Task, settings: Settings) -> Defaults:
    """With an LSTM, each step is trained on as often as without, though a sequence holds many."""
    defaults = usual_defaults.by_kind(task, slow=q_settings.SLOW)
    if not settings.lstm_size:
        return defaults
    return defaults | {
        "algorithm.batch_size": 32,
        "replay.samples_per_insert": (128 if task.slow else 32) / settings.unroll_steps,
        "learner.updates_per_call": 8,
    }


ALGORITHM = Algorithm(
    name="dqn",
    settings=Settings,
    action_spaces=(Discrete,),
    task_defaults=task_defaults,
    defaults={"actor.num_envs": 32},
    policy_info=options.stored_state,
    gives_errors=True,
    picks_items=True,
)
