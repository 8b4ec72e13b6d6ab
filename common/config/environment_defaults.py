"""The defaults for a vector environment, and for one whose episodes may never end."""

import math

from common.algorithms.declaration import Defaults, Task
from common.base import limits
from common.base.errors import UsageError
from common.config import Config

_EVALUATED_SHARE = 100  # An endless episode is scored on about a hundredth of the run's steps.
# The fewest and the most steps, by whether the simulator is slow. A run that is timed must also
# fit its last evaluation into a few seconds.
_ENDLESS_STEPS = {False: (1000, limits.ENDLESS_EPISODE_STEPS), True: (200, 5000)}
_TIMED_ENDLESS_STEPS = {False: (200, 1000), True: (50, 200)}


def for_fixed_copies(task: Task, stated: object) -> int:
    """`actor.num_envs`, of which the settings may have `stated` another value."""
    copies = task.spaces.copies or 0
    if copies > limits.COPIES:
        raise UsageError(
            f"{task.id} has {copies} copies, and an actor takes at most {limits.COPIES}. Give it "
            "fewer, and add actors."
        )
    if stated not in (None, copies):
        raise UsageError(
            f"{task.id} always has {copies} copies, so actor.num_envs cannot be {stated}. Set it "
            f"to {copies}, or give the function that makes it a num_envs argument and leave that "
            "out of env.kwargs."
        )
    return copies


def for_no_end(task: Task, config: Config) -> Defaults:
    """Round numbers, so that runs with similar budgets have scores that can be compared."""
    bounds = _ENDLESS_STEPS if config.stop.seconds is None else _TIMED_ENDLESS_STEPS
    fewest, most = bounds[task.slow]
    share = max(task.budget // _EVALUATED_SHARE, 1)
    unit = 10 ** int(math.log10(share))
    steps = max(each * unit for each in (1, 2, 5) if each * unit <= share)
    return {"eval.endless_steps": min(max(steps, fewest), most)}
