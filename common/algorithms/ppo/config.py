"""The settings and defaults of `ppo`."""

import dataclasses
import math
from typing import Any

from common.algorithms.declaration import Algorithm, Defaults, RolloutSettings, Task
from common.algorithms.shared import options, usual_defaults
from common.base.errors import UsageError
from common.settings import setting
from common.spaces import Box, Discrete, Mixed, MultiDiscrete, leaves

_MANY_COPIES, _LARGEST_ITEM_BYTES = 256, 8 << 20
_SLOW: Defaults = {"algorithm.batch_size": 64, "algorithm.rollout_steps": 32}
_IMAGES: Defaults = {
    "algorithm.epochs": 3,
    "algorithm.batch_size": 64,
    "algorithm.rollout_steps": 64,
    "algorithm.shared_network": True,
}


@dataclasses.dataclass(frozen=True)
class Settings(RolloutSettings):
    batch_size: int = 256
    hidden_sizes: tuple[int, ...] = (64, 64)
    normalize_observations: bool = True
    gae_lambda: float = setting(
        0.95, "The lambda of generalised advantage estimation.", at_least=0, at_most=1
    )
    clip_range: float = setting(0.2, "How far a probability ratio may move from 1.", above=0)
    entropy_cost: float = setting(0.005, "The weight of the entropy bonus.", at_least=0)
    initial_std: float = options.initial_std()
    gradient_clipping: float | None = setting(0.5, "Gradients are clipped to this norm.", above=0)
    clip_globally: bool = setting(
        True, "Clip the norm of all the gradients together, not that of each variable's separately."
    )
    shared_network: bool = setting(
        False,
        "One network gives the policy and the value. It is faster on large images, where a new run "
        "gets it by default.",
        fixed=True,
    )
    lstm_size: int = options.lstm_size()
    unroll_steps: int = setting(
        16,
        "With an LSTM, the steps in each sequence that it trains on. Gradients reach back no "
        "further. It must divide `rollout_steps`.",
        at_least=1,
        at_most=4096,
    )
    decay_updates: int | None = setting(
        0,
        "The updates over which the learning rate falls to a tenth of its first value. With 0, "
        "it falls as the run uses up its budget. With `none`, it stays as it is.",
        at_least=0,
    )

    def check(self) -> None:
        if self.lstm_size and self.rollout_steps % self.unroll_steps:
            raise UsageError(
                f"algorithm.unroll_steps must divide algorithm.rollout_steps "
                f"({self.rollout_steps}). Change either."
            )

    @property
    def examples_per_rollout(self) -> int:
        return math.ceil(self.rollout_steps / (self.unroll_steps if self.lstm_size else 1))


def task_defaults(task: Task, settings: Settings) -> Defaults:
    special = _for_a_game(task, settings) if task.spaces.agents else {}
    special |= _for_an_lstm(task, settings) if settings.lstm_size else {}
    defaults = usual_defaults.by_kind(task, slow=_SLOW, images=_IMAGES)
    defaults |= _for_many_copies(task, settings)
    return defaults | {f"algorithm.{name}": value for name, value in special.items()}


def _for_many_copies(task: Task, settings: Settings) -> Defaults:
    """Steps are cheap and varied, so a short rollout is used a few times, in large batches."""
    if task.copies < _MANY_COPIES or task.large_images or task.spaces.agents:
        return {}
    pack = math.gcd(task.copies, settings.rollouts)
    pack = pack if pack % _MANY_COPIES else _MANY_COPIES  # So that a resume can have fewer.
    small = pack * settings.rollout_steps * task.spaces.step_bytes <= _LARGEST_ITEM_BYTES
    return {
        "replay.sequences_per_item": pack if small else 0,
        "algorithm.rollout_steps": 32,
        "algorithm.batch_size": task.copies,
        "algorithm.epochs": 3,
        "algorithm.learning_rate": round(3e-3 * math.sqrt(min(task.copies / 1024, 1)), 4),
        # A fixed number of copies all play in each evaluation.
        "eval.interval_env_steps": task.copies * (1024 if task.spaces.copies else 256),
    }


def _for_a_game(task: Task, settings: Settings) -> dict[str, Any]:
    """The others' draws make a long sum of rewards noisy, so it leans more on the critic."""
    values: dict[str, Any] = {"gae_lambda": 0.7}
    if task.competitive:  # Self-play must stay varied, or it forgets how to meet other moves.
        values["entropy_cost"] = 0.15
    elif task.episode_steps:
        values["gamma"] = round(min(max(1 - 2.5 / task.episode_steps, 0.9), 0.99), 4)
    if not (task.slow or task.large_images):
        values |= {"hidden_sizes": [128, 128], "epochs": 4}
        values |= {} if task.competitive else {"learning_rate": 2e-3, "entropy_cost": 0.001}
    seen = [leaf for _, leaf in leaves(task.spaces.without_mask().observation)]
    pieces = [leaf for leaf in seen if isinstance(leaf, Box) and "float" not in leaf.dtype]
    if task.competitive and any(leaf.board_axes for leaf in pieces):
        values |= _for_a_board(task, settings)
    return values


def _for_a_board(task: Task, settings: Settings) -> dict[str, Any]:
    """Normalising would blow up a cell that self-play seldom fills."""
    values: dict[str, Any] = {"normalize_observations": False}
    if task.game_moves:  # A short horizon ties a win or a loss to the few moves that decided it.
        values |= {
            "gamma": round(min(max(1 - 3 / task.game_moves, 0.7), 0.99), 2),
            "gae_lambda": 0.3,
        }
    if settings.network == "auto":
        values["convolutions"] = "board"
        if settings.convolutions == "board":
            values |= {"hidden_sizes": [128], "shared_network": True}
    return values


def _for_an_lstm(task: Task, settings: Settings) -> dict[str, Any]:
    whole, examples = settings.rollout_steps, 64 if task.slow or task.large_images else 256
    examples = _for_many_copies(task, settings).get("algorithm.batch_size", examples)
    divisors = (n for n in range(Settings.unroll_steps, whole) if whole % n == 0)
    return {
        "unroll_steps": next(divisors, whole),
        "batch_size": math.ceil(examples / settings.unroll_steps),
    }


ALGORITHM = Algorithm(
    name="ppo",
    settings=Settings,
    action_spaces=(Discrete, MultiDiscrete, Box, Mixed),
    task_defaults=task_defaults,
    defaults={"eval.interval_env_steps": 10_000},
    policy_info=options.stored_draw_and_state,
    imitates=True,
    picks_items=True,
    has_critic=True,
)
