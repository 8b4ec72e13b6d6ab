"""Shares out the last steps of stop.env_steps. actor/budget.py is the other half."""

from collections.abc import Mapping, Sequence

from common.config import Config
from common.wire.messages import Report
from learner.progress import Progress

_MOST_SHARES = 500  # They must fit in the run's state.


def share_out(
    progress: Progress, collectors: Sequence[Report], shares: Mapping[str, int], config: Config
) -> dict[str, int]:
    """Returns the shares that hold from now on: how many steps in all each sender may take.

    The count is exact only while every collector waits. Then the rest of the budget is shared out,
    or if none is left, `progress` takes in the steps that no item holds, and so reaches it.
    """
    limit = config.stop.env_steps
    if limit is None or progress.env_steps >= limit or not collectors:
        return {}
    # A report that was sent before its actor heard of its share still says that it waits.
    if not all(each.waiting and each.steps >= shares.get(each.sender, 0) for each in collectors):
        return dict(shares)
    unsent = sum(max(0, each.steps - each.sent_steps) for each in collectors)
    if (left := limit - progress.inserted_steps - unsent) <= 0:
        progress.add_unsent_steps(unsent)
        return {}
    takers = sorted(collectors, key=lambda each: each.task)[:_MOST_SHARES]
    turn = config.algorithm.sequence_length * config.actor.num_envs
    parts = zip(takers, _split(left, turn, len(takers)), strict=True)
    return {each.sender: each.steps + part for each, part in parts if part}


def _split(steps: int, turn: int, actors: int) -> list[int]:
    """In whole turns, since a part of a rollout teaches nothing. Only one share has a remainder."""
    turns, remainder = divmod(steps, turn)
    each, more = divmod(turns, actors)
    return [turn * (each + (n < more)) + remainder * (n == more) for n in range(actors)]
