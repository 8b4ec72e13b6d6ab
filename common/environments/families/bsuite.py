"""`bsuite:ID`, as in `bsuite:catch/0`. The id fixes the task's settings."""

import contextlib
import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from common.base.errors import UsageError, suggest
from common.environments import adapters
from common.environments.families import Family

BEST_EPISODE = "best_episode"  # The one figure in bsuite's logs that is a record, and no sum.


class Task(adapters.FromTimeSteps):
    """An episode's last `info` has what it added to each figure that bsuite scores by."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._totals = dict(env.bsuite_info())

    def step(self, action: Any) -> Any:
        *step, info = super().step(action)
        if step[2] or step[3]:
            before, self._totals = self._totals | {BEST_EPISODE: 0}, dict(self.env.bsuite_info())
            info = {key: total - before[key] for key, total in self._totals.items()}
        return *step, info

    def _info(self) -> Any:
        return {}

    def _seed(self, seed: int) -> None:
        """bsuite has no call for it, and some ids fix a seed: every copy would play alike.

        What makes the task itself, like deep_sea's map of actions, is drawn before this.
        """
        layer, depth = self.env, 0
        while layer is not None:
            if "_rng" in vars(layer):
                layer._rng = np.random.RandomState(np.random.MT19937([seed, depth]))
            layer, depth = vars(layer).get("_env"), depth + 1


def resolve(name: str) -> str:
    from bsuite import sweep

    if name not in sweep.SETTINGS:
        firsts = [each for each in sweep.SETTINGS if each.endswith("/0")]
        raise UsageError(f"Unknown bsuite id {name[:100]!r}. {suggest(name, firsts)}")
    return name


def make(name: str, kwargs: Mapping[str, Any], rendered: bool) -> Task:
    import bsuite

    with contextlib.redirect_stdout(io.StringIO()):  # It announces each one.
        return Task(bsuite.load_from_id(name, **kwargs))


FAMILY = Family(resolve, make, extra="bsuite", modules=("bsuite",))
