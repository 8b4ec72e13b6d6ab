"""What an algorithm declares, and how one is found by name.

Each other file here is one algorithm, exported as `ALGORITHM`, unless its name begins with `_`.
Those files import TensorFlow only in their builders, so that a config is checked without it.
"""

from __future__ import annotations

import dataclasses
import functools
import importlib
import math
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from common.base import registry
from common.base.errors import UsageError, suggest
from common.settings import fields, setting
from common.spaces import Box, Discrete, Mixed, Spaces
from common.specs.rows import STATE

if TYPE_CHECKING:
    import tensorflow as tf
    from tf_agents.agents.tf_agent import LossInfo
    from tf_agents.trajectories import Trajectory, Transition

    from common.models.policies import Policies


@dataclasses.dataclass(frozen=True)
class Settings:
    """What every algorithm has. Each adds its own in a subclass."""

    name: str = setting("", "The algorithm; by default, one that fits the actions.", fixed=True)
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
    convolutions: Literal["nature", "small", "motion", "board"] = setting(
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
    critic_hidden_sizes: tuple[int, ...] = setting(
        (),
        "Replaces `hidden_sizes` in a critic that takes a Box action as an input. If "
        "`hidden_sizes` is empty, a new run fills this in, because the critic would otherwise be "
        "linear in the action.",
        at_least=1,
        at_most=16_384,
        fixed=True,
    )

    on_policy: ClassVar[bool] = False

    @property
    def sequence_length(self) -> int:
        """Rows in each sequence that this algorithm needs from replay."""
        return self.n_step + 1

    @property
    def stride(self) -> int:
        """Rows from the start of one sequence to the start of the next."""
        return 1


@dataclasses.dataclass(frozen=True)
class RolloutSettings(Settings):
    """Of an algorithm that reads a queue: each call trains on a few fresh rollouts, once."""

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


def lstm_size() -> Any:
    """The setting that makes an algorithm recurrent."""
    doc = "Units of an LSTM after the hidden layers; 0 is none."
    return setting(0, doc, at_least=0, at_most=4096, fixed=True)


def reward_scale() -> Any:
    doc = "Rewards are multiplied by this for learning. Reported returns are not."
    return setting(1.0, doc, above=0)


def gradient_clipping(default: float | None) -> Any:
    return setting(default, "Each variable's gradient is clipped to this norm.", above=0)


def stored_draw(_settings: Any, spaces: Spaces) -> dict[str, tuple[int, ...]]:
    """The policy_info of a policy that draws from a distribution. A Box's draw is not clipped."""
    space = spaces.action
    draw = {"draw": (math.prod(space.shape),)} if isinstance(space, Box | Mixed) else {}
    return {"log_prob": (), **draw}


def stored_state(settings: Any, _spaces: Spaces) -> dict[str, tuple[int, ...]]:
    """The policy_info of settings that have `lstm_size`."""
    return {STATE: (2 * settings.lstm_size,)} if settings.lstm_size else {}


def stored_draw_and_state(settings: Any, spaces: Spaces) -> dict[str, tuple[int, ...]]:
    return stored_draw(settings, spaces) | stored_state(settings, spaces)


class Unroll(NamedTuple):
    """Whole sequences, and the n-step transition from each row that has n more after it."""

    rows: Trajectory  # `[batch, time, ...]`
    transitions: Transition  # `[batch, time - n]`. Each observation is the number of its row.
    is_step: tf.Tensor  # `[batch, time - n]`: 0 for a row that lies between two episodes.


@dataclasses.dataclass(frozen=True)
class Training:
    """What the learner hands to an algorithm's agent."""

    train_step: tf.Variable
    seed: int  # For initial weights.
    noise_seed: int  # For noise in updates; it differs after each restart.
    replay_steps: tf.Variable  # About how many steps replay holds.
    debug: bool = False

    @property
    def on_cpu(self) -> bool:
        return "CPU" in self.train_step.device

    def update_seed(self, draw: tf.Tensor | None = None) -> tf.Tensor:
        """For stateless noise: that of the run's numbered `draw`, or one for each update."""
        import tensorflow as tf

        number = self.train_step + 0 if draw is None else draw
        return tf.stack([tf.constant(self.noise_seed, tf.int64), number])


@dataclasses.dataclass(frozen=True)
class Agent:
    """An update, as a TF-Agents agent's `train` makes it, with all its variables built."""

    train: Callable[[Any, tf.Tensor], LossInfo]  # (n-step `Transition`s, their weights)
    variables: Sequence[tf.Variable]
    optimizers: Sequence[Any]
    # Summed over devices, since TF-Agents divides a loss by the size of the whole batch.
    losses: Mapping[str, Callable[[LossInfo], tf.Tensor]]
    metrics: Mapping[str, Callable[[LossInfo], tf.Tensor]]  # Averaged over devices.
    # On-policy, it makes a call's rollouts into `[examples, ...]` for `train`, and weights.
    prepare: Callable[[Any], tuple[Any, tf.Tensor]] | None = None
    errors: Callable[[LossInfo], tf.Tensor] | None = None  # `[batch]`, at least 0: priorities.
    unrolls: bool = False  # From replay, `train` takes an `Unroll` in place of `Transition`s.
    # While it returns true, transitions span one step and not `n_step`.
    single_steps: Callable[[], tf.Tensor] | None = None
    # Those of `variables` that hold its unit of reward, if it picks one. They are the task's, so a
    # new run does not take them over, and the data fills in any that a checkpoint lacks.
    unit_variables: Sequence[tf.Variable] = ()

    @property
    def figures(self) -> list[str]:
        return [*self.losses, *self.metrics]


def named_losses(*names: str) -> dict[str, Callable[[LossInfo], tf.Tensor]]:
    """An agent's `losses`: the whole, and these parts from its `extra`, a dict or a named tuple."""

    def part(name: str, info: LossInfo) -> tf.Tensor:
        return info.extra[name] if isinstance(info.extra, Mapping) else getattr(info.extra, name)

    return {"loss": lambda info: info.loss} | {n: functools.partial(part, n) for n in names}


@dataclasses.dataclass(frozen=True)
class Task:
    """What a default may follow."""

    spaces: Spaces
    slow: bool
    large_images: bool
    episode_steps: int | None  # The limit, if there is one.
    budget: int  # Of environment steps.
    updates: int | None = None  # If the run also has a budget of those.
    offline: bool = False
    accelerated: bool = False
    given: frozenset[str] = frozenset()  # The `algorithm` settings that are no defaults.
    has_goals: bool = False
    atari: bool = False
    competitive: bool = False  # Of a game.
    has_opponent: bool = False  # To be scored against, in place of random play.
    game_moves: float | None = None  # Of each agent, in a competitive game between random players.
    likely_steps: int | None = None  # If a limit on steps or on time says how many it will take.
    samples_a_step: float | None = None  # If replay.samples_per_insert is no default.


@dataclasses.dataclass(frozen=True)
class Algorithm:
    name: str
    settings: type[Settings]
    action_spaces: tuple[type, ...]
    make_policies: Callable[[Any, Spaces, int], Policies]  # (settings, spaces, seed)
    make_agent: Callable[[Any, Spaces, Policies, Training], Agent]
    # Where its defaults differ from the general ones, by config section.
    defaults: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    slow_defaults: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    image_defaults: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    # Those that follow from the `algorithm` settings that were given, and from the task.
    defaults_with: Callable[[Any, Task], Mapping[str, Mapping[str, Any]]] = lambda *_: {}
    # (settings, spaces): the shapes of the floats that `collect` adds to each row. Rows of the
    # random warm-up hold zeros.
    policy_info: Callable[[Any, Spaces], Mapping[str, tuple[int, ...]]] = lambda *_: {}
    gives_errors: bool = False  # Its agent has `errors`, and so can use prioritised replay.
    values_actions: bool = False  # In a Box, it has a critic that takes the action as an input.
    needs_dataset: bool = False
    foreign: bool = False  # A user's, which may not compile.

    def info_bytes(self, settings: Settings, spaces: Spaces) -> int:
        """Of the float32s in one row's policy_info."""
        return 4 * sum(map(math.prod, self.policy_info(settings, spaces).values()))

    def check_fits(self, spaces: Spaces) -> None:
        if not isinstance(spaces.action, self.action_spaces):
            if self.needs_dataset and isinstance(spaces.action, Mixed):
                raise UsageError(
                    f"No offline algorithm can act in {spaces.own_action}, which mixes choices "
                    "and Boxes. Train ppo in the environment."
                )
            other = default_for(spaces, offline=self.needs_dataset)
            raise UsageError(
                f"{self.name} cannot act in {spaces.own_action}. Use --algorithm={other}."
            )

    def check_wrote(self, resolved: Mapping[str, Any]) -> None:
        """Refuses the settings of a user's agent that had this name before Chorus did."""
        own = fields(self.settings).keys() - fields(Settings).keys()
        if own and not own & resolved.keys():
            raise UsageError(
                f"Its {self.name} is a registered agent, not Chorus's. {registry.HINT}"
            )


def built_in() -> list[str]:
    return sorted(m.name for m in pkgutil.iter_modules(__path__) if not m.name.startswith("_"))


def names() -> list[str]:
    return list(dict.fromkeys([*built_in(), *registry.algorithms]))


def get(name: str) -> Algorithm:
    if name.casefold() in registry.algorithms:
        return registry.algorithms[name.casefold()]
    # The name may come from the server: only this folder's own files are ever imported.
    if name.casefold() not in built_in():
        advice = suggest(name, names())
        raise UsageError(f"Unknown algorithm {name[:100]!r}. {advice} {registry.HINT}")
    return importlib.import_module(f"{__name__}.{name.casefold()}").ALGORITHM


def default_for(spaces: Spaces, *, offline: bool = False) -> str:
    if offline:
        return "crr" if isinstance(spaces.action, Discrete | Box) else "awr"
    if spaces.agents:  # Old experience misleads once the other agents have changed their ways.
        return "ppo"
    return {Discrete: "dqn", Box: "sac"}.get(type(spaces.action), "ppo")
