"""What an algorithm declares, and how one is found by name.

Each other file here is one algorithm, exported as `ALGORITHM`. Those files import TensorFlow only
inside their builders, so that a config can be checked without it.
"""

from __future__ import annotations

import dataclasses
import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from common.errors import UsageError, suggest
from common.settings import setting
from common.spaces import Discrete, Spaces

if TYPE_CHECKING:
    import tensorflow as tf
    from tf_agents.agents import TFAgent
    from tf_agents.agents.tf_agent import LossInfo

    from common.policies import Policies


@dataclasses.dataclass(frozen=True)
class Settings:
    """What every algorithm has. Each adds its own in a subclass."""

    name: str = setting("", "The algorithm; by default, one that fits the actions.", fixed=True)
    gamma: float = setting(0.99, "The discount.", at_least=0, at_most=1)
    n_step: int = setting(1, "Rewards in each target.", at_least=1, at_most=1000, fixed=True)
    batch_size: int = setting(128, "Sequences in each update.", at_least=1)
    learning_rate: float = setting(1e-3, "The optimiser's step size.", above=0)
    hidden_sizes: tuple[int, ...] = setting(
        (128, 128), "Widths of the hidden layers.", at_least=1, at_most=16_384, fixed=True
    )

    @property
    def sequence_length(self) -> int:
        """Rows in each sequence that this algorithm needs from replay."""
        return self.n_step + 1


@dataclasses.dataclass(frozen=True)
class Training:
    """What the learner hands to an algorithm's agent."""

    train_step: tf.Variable
    seed: int  # For initial weights.
    noise_seed: int  # For noise in updates; it differs after each restart.
    debug: bool = False


@dataclasses.dataclass(frozen=True)
class Agent:
    """A TF-Agents agent that trains on n-step `Transition`s, with all its variables built."""

    tf_agent: TFAgent
    optimizers: Sequence[Any]
    # Summed over devices, since TF-Agents divides a loss by the size of the whole batch.
    losses: Mapping[str, Callable[[LossInfo], tf.Tensor]]
    metrics: Mapping[str, Callable[[LossInfo], tf.Tensor]]  # Averaged over devices.

    @property
    def figures(self) -> list[str]:
        return [*self.losses, *self.metrics]


@dataclasses.dataclass(frozen=True)
class Algorithm:
    name: str
    settings: type[Settings]
    action_spaces: tuple[type, ...]
    make_policies: Callable[[Any, Spaces, int], Policies]  # (settings, spaces, seed)
    make_agent: Callable[[Any, Spaces, Policies, Training], Agent]
    # Where its defaults differ from the general ones, by config section.
    defaults: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)

    def check_fits(self, spaces: Spaces) -> None:
        if not isinstance(spaces.action, self.action_spaces):
            raise UsageError(
                f"{self.name} cannot act in {spaces.action}. Use --algorithm={default_for(spaces)}."
            )


def names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__))


def get(name: str) -> Algorithm:
    # The name may come from the server: only this folder's own files are ever imported.
    if name.casefold() not in names():
        raise UsageError(f"Unknown algorithm {name[:100]!r}. {suggest(name, names())}")
    return importlib.import_module(f"{__name__}.{name.casefold()}").ALGORITHM


def default_for(spaces: Spaces) -> str:
    return "dqn" if isinstance(spaces.action, Discrete) else "sac"
