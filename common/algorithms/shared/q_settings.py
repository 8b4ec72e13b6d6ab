"""The settings that the Q-learners share."""

import dataclasses
from typing import ClassVar, Literal

import numpy as np

from common.algorithms.declaration import AlgorithmSettings, Defaults
from common.algorithms.shared import options
from common.base import schedules
from common.settings import setting

_LADDER_POWER = 8
_EXPLORING_SHARE = 0.2  # Of the budget.
SLOW: Defaults = {"replay.samples_per_insert": 128}


@dataclasses.dataclass(frozen=True)
class QSettings(AlgorithmSettings):
    """What all Q-learners have."""

    n_step: int = 3
    double: bool = setting(
        True,
        "Double Q-learning: the online network picks the next action, and the target network "
        "gives its value.",
    )
    dueling: bool = setting(
        False, "Use a dueling head, which splits Q into a state value and advantages.", fixed=True
    )
    target_update_period: int = setting(
        128, "Updates between refreshes of the target network.", at_least=1
    )
    target_update_tau: float = options.target_update_tau(1.0)
    epsilon_start: float = setting(
        1.0, "The initial chance of a random action (epsilon).", at_least=0, at_most=1
    )
    epsilon_end: float = setting(
        0.05, "The final chance of a random action.", at_least=0, at_most=1
    )
    epsilon_decay_steps: int = setting(
        0,
        "The environment steps over which epsilon falls linearly. With 0, it falls over the first "
        "fifth of the run's budget, or over 20,000 steps (40,000 for `quantile`) if that is "
        "sooner.",
        at_least=0,
    )
    epsilon_ladder: int = setting(
        0,
        "Replaces `epsilon_end` with this many different values, as in Ape-X, from "
        "`epsilon_ladder_top` down to its eighth power. The run's environment i gets value i "
        "modulo this. 0 turns it off.",
        at_least=0,
        at_most=65_536,
    )
    epsilon_ladder_top: float = setting(
        0.4, "The largest epsilon in that ladder.", above=0, at_most=1
    )
    eval_epsilon: float = setting(
        0.0, "The chance of a random action in evaluations.", at_least=0, at_most=1
    )
    gradient_clipping: float | None = options.gradient_clipping(10.0)
    reward_scale: float = options.reward_scale()
    optimizer: Literal["adam", "rmsprop", "sgd"] = setting(
        "adam",
        "The optimiser. `rmsprop` is centred, with a decay of 0.95.",
        fixed=True,
        in_weights=False,
    )
    optimizer_epsilon: float | None = setting(
        None,
        "The small constant in the optimiser's denominator, outside the square root for Adam and "
        "inside it for RMSProp. `none` means 1e-7 for Adam and 1e-10 for RMSProp.",
        above=0,
    )

    longest_decay_steps: ClassVar[int] = 20_000

    def target_defaults(self) -> Defaults:
        """Where the target moves a little and often, a user may ask for a copy now and then."""
        defaults: Defaults = {}
        if self.target_update_period > type(self).target_update_period:
            defaults["algorithm.target_update_tau"] = 1.0
        if self.target_update_tau == 1:
            defaults["algorithm.target_update_period"] = QSettings.target_update_period
        return defaults

    def rungs(self) -> np.ndarray:
        return self.epsilon_ladder_top ** np.linspace(1, _LADDER_POWER, self.epsilon_ladder)

    def epsilon(self, env_steps: int, budget_used: float) -> float:
        """With a ladder, an environment's own stops falling when it reaches its rung."""
        end = float(self.rungs()[-1]) if self.epsilon_ladder else self.epsilon_end
        done = env_steps / (self.epsilon_decay_steps or self.longest_decay_steps)
        if not self.epsilon_decay_steps:
            done = max(done, budget_used / _EXPLORING_SHARE)
        return schedules.linear(self.epsilon_start, end, done)
