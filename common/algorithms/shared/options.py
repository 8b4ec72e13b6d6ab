"""Settings that several algorithms declare, and the policy_info that goes with them."""

import math
from typing import Any

from common.settings import setting
from common.spaces import Box, Mixed, Spaces
from common.specs.rows import STATE

# Of a falling learning rate. It is no smaller, so that a run that is extended still learns.
FINAL_RATE = 0.3


def recipe(name: str) -> Any:
    return setting(name, "Which variant of the algorithm runs; by default, the task's.", fixed=True)


def lstm_size() -> Any:
    """The setting that makes an algorithm recurrent."""
    doc = "Units of an LSTM, which remembers the episode so far; 0 is none."
    return setting(0, doc, at_least=0, at_most=4096, fixed=True)


def reward_scale() -> Any:
    doc = "Rewards are multiplied by this for learning. Reported returns are not."
    return setting(1.0, doc, above=0)


def gradient_clipping(default: float | None) -> Any:
    return setting(default, "Each variable's gradient is clipped to this norm.", above=0)


def critic_hidden_sizes() -> Any:
    doc = (
        "Replaces `hidden_sizes` in a critic that takes a Box action as an input. If "
        "`hidden_sizes` is empty, a new run fills this in, because the critic would otherwise be "
        "linear in the action."
    )
    return setting((), doc, at_least=1, at_most=16_384, fixed=True)


def target_update_tau(default: float) -> Any:
    doc = (
        "The fraction of the way that the target networks move towards the trained ones each time "
        "they are updated. 1 copies them."
    )
    return setting(default, doc, above=0, at_most=1)


def hold_steps(default: int) -> Any:
    doc = "The most steps for which one draw of exploration is held."
    return setting(default, doc, at_least=1, at_most=10_000)


def decay_updates() -> Any:
    doc = (
        f"The updates over which the learning rate falls to {FINAL_RATE} of its first value. With "
        "0, it falls as the run uses up its budget."
    )
    return setting(0, doc, at_least=0)


def advantage_learning(default: float) -> Any:
    doc = (
        "The share of an action's gap to the best one that is taken off its target. Wider gaps "
        "keep a greedy policy out of loops. 0 learns plain Q-values."
    )
    return setting(default, doc, at_least=0, at_most=0.99)


def initial_std() -> Any:
    doc = "The initial standard deviation of Box actions, which are scaled to [-1, 1]."
    return setting(0.6, doc, above=0)


def stored_state(settings: Any, _spaces: Spaces) -> dict[str, tuple[int, ...]]:
    """The policy_info of settings that have `lstm_size`."""
    return {STATE: (2 * settings.lstm_size,)} if settings.lstm_size else {}


def stored_draw_and_state(settings: Any, spaces: Spaces) -> dict[str, tuple[int, ...]]:
    """The policy_info of a policy that draws from a distribution. A Box's draw is not clipped."""
    space = spaces.action
    draw = {"draw": (math.prod(space.shape),)} if isinstance(space, Box | Mixed) else {}
    return {"log_prob": (), **draw, **stored_state(settings, spaces)}
