"""The settings and defaults of `c51`."""

import dataclasses

from common.algorithms.declaration import Algorithm, Defaults, Task
from common.algorithms.shared import q_settings, usual_defaults
from common.algorithms.shared.q_settings import QSettings
from common.base.errors import UsageError
from common.settings import setting
from common.spaces import Discrete


@dataclasses.dataclass(frozen=True)
class Settings(QSettings):
    atoms: int = setting(
        51, "How many points the distribution of returns has.", at_least=2, at_most=1024, fixed=True
    )
    min_return: float = setting(
        -100.0,
        "The lowest discounted return that the distribution covers, after `reward_scale`.",
        fixed=True,
    )
    max_return: float = setting(100.0, "The highest discounted return that it covers.", fixed=True)

    def check(self) -> None:
        if self.min_return >= self.max_return:
            raise UsageError(
                f"algorithm.min_return ({self.min_return}) must be below algorithm.max_return "
                f"({self.max_return})."
            )


def task_defaults(task: Task, _settings: Settings) -> Defaults:
    returns = {"algorithm.min_return": -10.0, "algorithm.max_return": 10.0}
    return usual_defaults.by_kind(task, slow=q_settings.SLOW, images=returns)


ALGORITHM = Algorithm(
    name="c51",
    settings=Settings,
    action_spaces=(Discrete,),
    task_defaults=task_defaults,
    defaults={"actor.num_envs": 32},
    gives_errors=True,
    picks_items=True,
)
