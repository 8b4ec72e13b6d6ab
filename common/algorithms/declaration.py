"""What an algorithm's `config.py` declares, and the task that its defaults follow."""

from __future__ import annotations

import dataclasses
import importlib
import math
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, ClassVar, Literal

from common.settings import setting, unused
from common.spaces import Spaces
from common.specs.joining import MOST_PARTS_APART

Defaults = dict[str, Any]  # Values by dotted key, like "replay.capacity".
Convolutions = Literal["nature", "small", "motion", "board"]

_LARGE_IMAGE_SIZE = 36 * 36


@dataclasses.dataclass(frozen=True)
class AlgorithmSettings:
    """What most algorithms have. A subclass adds settings, changes defaults or marks `unused`."""

    name: str = setting("", "The algorithm; by default, one that fits the actions.", fixed=True)
    recipe: str = unused("")
    gamma: float = setting(0.99, "The discount factor.", at_least=0, at_most=1)
    n_step: int = setting(
        1,
        "The n of n-step returns: how many rewards each learning target sums.",
        at_least=1,
        at_most=1000,
        fixed=True,
        in_weights=False,
    )
    batch_size: int = setting(
        128,
        "Training examples in each update: steps, sequences for an LSTM, or rollouts for "
        "`actor_critic`.",
        at_least=1,
    )
    learning_rate: float = setting(1e-3, "The optimiser's step size.", above=0)
    hidden_sizes: tuple[int, ...] = setting(
        (128, 128), "Widths of the hidden layers.", at_least=1, at_most=16_384, fixed=True
    )
    network: str = setting(
        "auto",
        "The encoder that comes before the hidden layers. `auto` picks one for each part of the "
        "observation, `flat` does the same without convolutions, and any other name is a network "
        "that you registered.",
        fixed=True,
    )
    convolutions: Convolutions = setting(
        "nature",
        "The convolutions for images of 36 x 36 or more: those of the Nature DQN, or small ones "
        "that take a seventh of the work. `motion` is `small`, and stresses what changes between "
        "stacked frames. `board` is `nature`, and also gives one layer of them to a game's board "
        "that is too small to count as an image.",
        fixed=True,
    )
    reward_clipping: float | None = setting(
        None,
        "For learning only, rewards are clipped to plus or minus this. For Atari it is 1.",
        above=0,
    )
    normalize_observations: bool = setting(
        False,
        "Standardise each Box observation that is not an image, by its running mean and standard "
        "deviation.",
        fixed=True,
    )
    clip_observations: bool = setting(
        False,
        "Standardise observations in float32 and clip them at 10 deviations, which loses small "
        "changes in large values and the sizes of rare ones. Runs that were stored without this "
        "setting have it on.",
        fixed=True,
    )
    linear_deviations: float = setting(
        5.0,
        "A standardised observation keeps its proportions up to this many deviations, and beyond "
        "that only nears four times as many. A new offline run with Box actions has 50.",
        above=0,
        fixed=True,
    )
    gate_inputs: bool = setting(
        False,
        "Each input of the hidden layers has a learnt factor, so that useless or noisy ones fade.",
        fixed=True,
    )
    join_observations: bool = setting(
        False,
        "Replay and the networks hold an observation's parts of one type as one vector, which is "
        "far cheaper if there are many. Policies still take the parts. A new run turns this on for "
        f"more than {MOST_PARTS_APART} parts, unless it has your own network or agent, or is for "
        "stock clients.",
        fixed=True,
    )
    critic_hidden_sizes: tuple[int, ...] = unused(())

    on_policy: ClassVar[bool] = False

    def check(self) -> None:
        """Refuses settings that do not fit together, once they all have their final values."""

    @property
    def sequence_length(self) -> int:
        """Rows in each sequence that this algorithm needs from replay."""
        return self.n_step + 1

    @property
    def stride(self) -> int:
        """Rows from the start of one sequence to the start of the next."""
        return 1


@dataclasses.dataclass(frozen=True)
class RolloutSettings(AlgorithmSettings):
    """Of an algorithm that reads a queue: each call trains on a few fresh rollouts, once."""

    n_step: int = unused(1)
    rollout_steps: int = setting(
        128,
        "Steps in each rollout, from one copy of the environment.",
        at_least=1,
        at_most=4096,
        fixed=True,
        in_weights=False,
    )
    rollouts: int = setting(
        0,
        "Rollouts in each training call. 0 means `actor.num_envs`, or a multiple of it if one "
        "batch needs more.",
        at_least=0,
    )
    epochs: int = setting(
        8, "How many passes each training call makes over its rollouts.", at_least=1, at_most=1000
    )
    max_lag: int = setting(
        4,
        "A rollout is dropped if the weights that collected it are more than this many training "
        "calls old.",
        at_least=1,
    )

    on_policy: ClassVar[bool] = True

    @property
    def sequence_length(self) -> int:
        return self.rollout_steps + 1

    @property
    def stride(self) -> int:
        return self.rollout_steps

    @property
    def examples_per_rollout(self) -> int:
        """What `prepare` makes of one. `batch_size` counts these."""
        return self.rollout_steps

    def enough_rollouts(self, num_envs: int) -> int:
        """What `rollouts=0` picks."""
        return num_envs * math.ceil(self.batch_size / (num_envs * self.examples_per_rollout))


@dataclasses.dataclass(frozen=True)
class Task:
    """All that a default may follow, beside other settings."""

    spaces: Spaces
    id: str = ""
    episode_steps: int | None = None  # Of each agent, if there is a limit.
    goal: float | None = None  # The return at which it counts as solved.
    terminates: bool = True  # Episodes may end before their time is up.
    slow: bool = False
    step_seconds: float | None = None  # Of the simulator, if it was timed.
    atari: bool = False
    users_own: bool = False  # It is no family's task as that comes.
    large_values: bool = False  # Some observations are far from the size that networks like.
    disturbed: bool = False  # By another copy in the same process.
    running_figures: bool = False  # A wrapper keeps statistics from one episode to the next.
    may_be_endless: bool = False  # It declares no limit, and no episode was seen to end.
    has_goals: bool = False  # Which can be relabelled.
    competitive: bool | None = None  # Of a game, if that is known.
    has_opponent: bool = False  # To be scored against, in place of random play.
    game_moves: float | None = None  # Of each agent, in a competitive game between random players.
    info_keys: tuple[str, ...] = ()  # Those that any user would want logged.
    family_defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    # The resolver takes these from the settings.
    offline: bool = False
    accelerated: bool = False
    copies: int = 0  # Of the environment in each actor, before any default has changed that.
    budget: int = 0  # About how many environment steps the stop conditions allow.
    counts_steps: bool = True  # The budget is one of steps or episodes, and not one of time.

    @property
    def large_images(self) -> bool:
        return any(image.size >= _LARGE_IMAGE_SIZE for image in self.spaces.images)


@dataclasses.dataclass(frozen=True)
class Algorithm:
    name: str
    settings: type[AlgorithmSettings]
    action_spaces: tuple[type, ...]
    # (task, settings): the defaults that follow the task. It may read any of the settings, which
    # have their final values, but two defaults may not each follow the other.
    task_defaults: Callable[[Task, Any], Defaults]
    # Where it differs from the general defaults of the other sections, whatever the task.
    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    # (settings, spaces): the shapes of the floats that `collect` adds to each row. Rows of the
    # random warm-up hold zeros.
    policy_info: Callable[[Any, Spaces], Mapping[str, tuple[int, ...]]] = lambda *_: {}
    gives_errors: bool = False  # Its agent has `errors`, and so can use prioritised replay.
    imitates: bool = False  # Its agent copies demonstrations, as dataset.imitation_updates asks.
    picks_items: bool = False  # Its networks score each item of a set as an action.
    has_critic: bool = False  # One that its policy does not need, as env.critic_keys asks.
    needs_dataset: bool = False
    build: Callable[..., Any] | None = None  # Of a TF-Agents agent that a user registered.
    agent_module: str = ""  # The catalogue fills it in.

    @property
    def recipe(self) -> str:
        """It is empty for an algorithm that has only one."""
        return self.settings.recipe

    @property
    def title(self) -> str:
        return f"{self.name} ({self.recipe})" if self.recipe else self.name

    @property
    def registered(self) -> bool:
        return self.build is not None

    @property
    def agent(self) -> ModuleType:
        """The module with `make_policies` and `make_agent`, which imports TensorFlow."""
        return importlib.import_module(self.agent_module)

    def info_bytes(self, settings: AlgorithmSettings, spaces: Spaces) -> int:
        """Of the float32s in one row's policy_info."""
        return 4 * sum(map(math.prod, self.policy_info(settings, spaces).values()))
