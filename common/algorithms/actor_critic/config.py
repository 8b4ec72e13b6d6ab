"""The settings and defaults of `actor_critic`."""

import dataclasses

from common.algorithms.declaration import Algorithm, Defaults, RolloutSettings, Task
from common.algorithms.shared import options, usual_defaults
from common.settings import setting
from common.spaces import Box, Discrete, Mixed, MultiDiscrete


@dataclasses.dataclass(frozen=True)
class Settings(RolloutSettings):
    batch_size: int = 8
    hidden_sizes: tuple[int, ...] = (64, 64)
    normalize_observations: bool = True
    rollout_steps: int = 32
    epochs: int = 2
    lstm_size: int = options.lstm_size()
    rho_clip: float = setting(
        1.0, "V-trace's limit on the importance weight of each TD error (rho).", above=0
    )
    c_clip: float = setting(
        1.0,
        "V-trace's limit on the importance weights that carry a TD error back to earlier steps "
        "(c).",
        above=0,
    )
    trace_lambda: float = setting(
        0.95,
        "How much of a TD error is carried back by each step, like GAE's lambda.",
        at_least=0,
        at_most=1,
    )
    value_cost: float = setting(0.5, "The weight of the value loss.", at_least=0)
    entropy_cost: float = setting(0.01, "The weight of the entropy bonus.", at_least=0)
    initial_std: float = options.initial_std()
    gradient_clipping: float | None = options.gradient_clipping(1.0)

    @property
    def examples_per_rollout(self) -> int:
        return 1


def task_defaults(task: Task, _settings: Settings) -> Defaults:
    return usual_defaults.by_kind(
        task,
        slow={"algorithm.batch_size": 4, "algorithm.epochs": 4},
        images={"algorithm.batch_size": 4, "algorithm.epochs": 1},
    )


ALGORITHM = Algorithm(
    name="actor_critic",
    settings=Settings,
    action_spaces=(Discrete, MultiDiscrete, Box, Mixed),
    task_defaults=task_defaults,
    defaults={"eval.interval_env_steps": 10_000},
    policy_info=options.stored_draw_and_state,
    picks_items=True,
)
