"""The settings and defaults of SAC's `normalized` recipe."""

import dataclasses
from typing import Literal

from common.algorithms.declaration import Algorithm, Defaults, Task
from common.algorithms.shared import normalized_defaults, options, usual_defaults
from common.algorithms.shared.memory_settings import MemorySettings
from common.algorithms.shared.sac_settings import SacSettings
from common.base.errors import UsageError
from common.settings import setting
from common.spaces import Box, feature_count, leaves

_EPISODES_BETWEEN_SCORES, _USUAL_INTERVAL = 8, 2000
_UNGATED_INPUTS = 20  # Among so few, a useless one costs little.
_FEW_ACTIONS, _MANY_ACTIONS, _MANY_INPUTS = 4, 8, 64
_SETTLING_UPDATES = 50_000
_LONG_EPISODE, _GENTLE_ALPHA = 500, 0.1
_SKIPPED_INPUTS = 128  # More would outnumber a layer's units, and double its cost.


@dataclasses.dataclass(frozen=True)
class Settings(SacSettings, MemorySettings):
    recipe: str = options.recipe("normalized")
    normalize_observations: bool = True
    critics: int = setting(
        2,
        "How many critics there are. The lowest value counts, which guards against overrating an "
        "action that ends the episode. A new run has one if its episodes never terminate.",
        at_least=1,
        at_most=10,
        fixed=True,
    )
    target_update_tau: float = 0.03
    initial_alpha: float = 0.01
    hold_steps: int = options.hold_steps(16)
    decay_updates: int = options.decay_updates()
    most_decay_updates: int = setting(
        0,
        "Where the learning rate follows the budget, it has fallen all the way after this many "
        "updates at the latest. 0 sets no such limit.",
        at_least=0,
    )
    activation: Literal["silu", "relu"] = setting(
        "silu",
        "That of the hidden layers. With `silu`, values change smoothly with the action, and so "
        "guide the policy better. A new run has `relu` if its actions are one or two numbers.",
        fixed=True,
    )
    skip_inputs: bool = setting(
        True,
        "Every hidden layer gets the network's inputs too, and not only the first.",
        fixed=True,
    )
    average_updates: int = setting(
        1000,
        "The policy that is scored and exported has the mean weights of about this many updates, "
        "which is steadier than the latest. With 0, it has the latest.",
        at_least=0,
        fixed=True,
    )

    def check(self) -> None:
        if self.lstm_size and (self.shared_encoder or self.random_shift):
            raise UsageError(
                "algorithm.lstm_size cannot go with algorithm.shared_encoder or "
                "algorithm.random_shift. Leave those out, or stack frames in place of the LSTM."
            )


def task_defaults(task: Task, settings: Settings) -> Defaults:
    defaults = normalized_defaults.for_task(task, settings, updates_a_step=1, rate=2e-3)
    numbers = sum(s.size for _, s in leaves(task.spaces.observation) if isinstance(s, Box))
    defaults["algorithm.gate_inputs"] = numbers > _UNGATED_INPUTS
    defaults["algorithm.critics"] = 2 if task.terminates else 1
    defaults["algorithm.skip_inputs"] = feature_count(task.spaces.observation) <= _SKIPPED_INPUTS
    if settings.lstm_size or settings.shared_encoder:  # Old weights would misread new features.
        defaults["algorithm.average_updates"] = 0
    # Over single steps the critics' errors pile up, most of all on a large body. But a longer sum
    # includes more of the noise in later actions, which grows with their size.
    actions = normalized_defaults.action_size(task)
    middling = _FEW_ACTIONS < actions < _MANY_ACTIONS and numbers < _MANY_INPUTS
    defaults["algorithm.n_step"] = 2 if middling else 3
    jointed = normalized_defaults.is_jointed(task)
    # With smooth units, a swing-up takes more steps to learn.
    defaults["algorithm.activation"] = "silu" if jointed else "relu"
    # A higher temperature keeps the first pushes gentle, until the critic knows what they cost. A
    # body that falls and is not reset needs that, or it may learn to move in that pose.
    delicate = actions > _FEW_ACTIONS or (jointed and not task.terminates)
    if delicate and normalized_defaults.episode_steps(task) >= _LONG_EPISODE:
        defaults["algorithm.initial_alpha"] = _GENTLE_ALPHA
    # A policy gains most as the rate falls, so a generous limit on time must not put that off.
    if not task.counts_steps:
        defaults["algorithm.most_decay_updates"] = _SETTLING_UPDATES
    # With long episodes, frequent evaluations would take a third of the run's CPU time.
    episodes = _EPISODES_BETWEEN_SCORES * max(normalized_defaults.haste(task) // 2, 1)
    interval = min(episodes * (task.episode_steps or 0), task.budget // 10, 50_000)
    if interval > _USUAL_INTERVAL and not task.slow:
        defaults["eval.interval_env_steps"] = interval
    return defaults | usual_defaults.for_critics(task, settings)


ALGORITHM = Algorithm(
    name="sac",
    settings=Settings,
    action_spaces=(Box,),
    task_defaults=task_defaults,
    defaults={
        "replay.samples_per_insert": 128,
        "learner.updates_per_call": 16,
        "eval.interval_env_steps": _USUAL_INTERVAL,
    },
    policy_info=options.stored_state,
    gives_errors=True,
    has_critic=True,
    imitates=True,
)
