"""The settings and defaults of DQN's `normalized` recipe."""

import dataclasses

from common.algorithms.declaration import Algorithm, Defaults, Task
from common.algorithms.shared import normalized_defaults, options
from common.algorithms.shared.memory_settings import MemorySettings
from common.algorithms.shared.q_settings import QSettings
from common.base.errors import UsageError
from common.settings import setting, unused
from common.spaces import MASK, Box, Discrete, leaves

_FEW_ACTIONS = 32


@dataclasses.dataclass(frozen=True)
class Settings(QSettings, MemorySettings):
    recipe: str = options.recipe("normalized")
    normalize_observations: bool = True
    target_update_period: int = 1
    target_update_tau: float = 0.02
    reward_scale: float = unused(1.0)
    hold_steps: int = options.hold_steps(128)
    patience_steps: int = setting(
        0,
        "After this many steps with no reward, half of the training episodes act mostly at random "
        "until the next one. 0 turns that off. A new run has twice the discount's horizon if its "
        "observation has no float.",
        at_least=0,
    )
    decay_updates: int = options.decay_updates()
    advantage_learning: float = options.advantage_learning(0.0)
    shared_distribution: bool = setting(
        False,
        "All actions share the state's distribution of returns, and each only tilts it. An action "
        f"then costs one output and not 51. A new run turns this on for over {_FEW_ACTIONS} "
        "actions, or if the observation has a set.",
        fixed=True,
    )

    def check(self) -> None:
        if self.shared_distribution and self.dueling:
            raise UsageError(
                "algorithm.shared_distribution already keeps a state's value apart from its "
                "actions'. Set it or algorithm.dueling to false."
            )


def task_defaults(task: Task, settings: Settings) -> Defaults:
    defaults = normalized_defaults.for_task(task, settings, updates_a_step=0.5, rate=1e-3)
    seen = [leaf for path, leaf in leaves(task.spaces.observation) if path != (MASK,)]
    measured = any(isinstance(leaf, Box) and leaf.dtype.startswith("float") for leaf in seen)
    if not (measured or task.large_images):
        # As in a grid, where a wasted step costs little, and later actions would blur that.
        defaults |= {"algorithm.n_step": 1, "algorithm.advantage_learning": 0.8}
        defaults |= {} if task.episode_steps else {"algorithm.gamma": 0.95}
        if not task.spaces.agents:  # A game pays at its end, and its players leave their loops.
            defaults["algorithm.patience_steps"] = round(2 / max(1 - settings.gamma, 1e-4))
    assert isinstance(task.spaces.action, Discrete)
    if (task.spaces.action.n > _FEW_ACTIONS or task.spaces.sets) and not settings.dueling:
        defaults["algorithm.shared_distribution"] = True
    return defaults | settings.target_defaults()


ALGORITHM = Algorithm(
    name="dqn",
    settings=Settings,
    action_spaces=(Discrete,),
    task_defaults=task_defaults,
    defaults={"replay.samples_per_insert": 64, "learner.updates_per_call": 16},
    policy_info=options.stored_state,
    gives_errors=True,
    picks_items=True,
    imitates=True,
)
