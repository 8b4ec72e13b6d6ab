"""The settings of a run. A config is data: registered names and values, never code."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import tomli_w

from common import algorithms, settings
from common.config.sections import (
    Actor,
    Archiving,
    Checkpoint,
    Dataset,
    Env,
    Eval,
    Learner,
    Metrics,
    Publish,
    Replay,
    Stop,
)
from common.portable import tags

# 2 added the tagged values of env.kwargs, and 3 its references to environment variables. A config
# is written in the oldest format that holds it.
FORMAT = 3
# The settings that hold an environment's own arguments, whose values no message may show.
KWARGS = (("env", "kwargs"), ("eval", "env_kwargs"))

SECTIONS: Mapping[str, type] = {
    "env": Env,
    "algorithm": algorithms.Settings,
    "actor": Actor,
    "replay": Replay,
    "learner": Learner,
    "eval": Eval,
    "stop": Stop,
    "checkpoint": Checkpoint,
    "publish": Publish,
    "metrics": Metrics,
    "archive": Archiving,
    "dataset": Dataset,
}


@dataclasses.dataclass(frozen=True)
class Config:
    seed: int
    env: Env
    algorithm: algorithms.Settings
    actor: Actor
    replay: Replay
    learner: Learner
    eval: Eval
    stop: Stop
    checkpoint: Checkpoint
    publish: Publish
    metrics: Metrics
    archive: Archiving
    dataset: Dataset

    @property
    def sequences_per_call(self) -> int:
        if isinstance(self.algorithm, algorithms.RolloutSettings):
            return self.algorithm.rollouts
        return self.learner.updates_per_call * self.algorithm.batch_size

    @property
    def call_settings(self) -> str:
        """For advice: the two settings of this algorithm that make a call large."""
        if self.algorithm.on_policy:
            return "algorithm.rollouts or algorithm.rollout_steps"
        return "learner.updates_per_call or algorithm.batch_size"

    @property
    def items_per_call(self) -> int:
        return self.sequences_per_call // self.replay.sequences_per_item

    @property
    def fetched_per_call(self) -> int:
        """The items that the learner takes from the server for each call."""
        return math.ceil(self.items_per_call / self.replay.reuse)

    @property
    def capacity_items(self) -> int:
        # Rounded up like the minimum size, which it must never fall below.
        return math.ceil(self.replay.capacity / self.replay.sequences_per_item)

    @property
    def has_kwargs(self) -> bool:
        return bool(self.env.kwargs or self.eval.env_kwargs)

    def to_data(self) -> dict[str, Any]:
        sections = {name: settings.to_data(getattr(self, name)) for name in SECTIONS}
        kwargs = [self.env.kwargs, self.eval.env_kwargs]
        version = 3 if tags.any_in(kwargs, [tags.ENV]) else 2 if tags.any_in(kwargs) else 1
        return {"format": version, "seed": self.seed, **sections}

    def to_toml(self) -> str:
        return tomli_w.dumps(self.to_data())

    def values(self, *, only_fixed: bool = False) -> dict[str, Any]:
        """The settings by key. The fixed ones make this run the run it is."""
        values: dict[str, Any] = {"seed": self.seed}
        for name in SECTIONS:
            section = getattr(self, name)
            for key, field in settings.fields(section).items():
                if field.metadata["fixed"] or not only_fixed:
                    values[f"{name}.{key}"] = getattr(section, key)
        return values


def differences(old: Config, new: Config, *, only_fixed: bool = False) -> dict[str, tuple]:
    """Each setting on which two configs differ, with its old and its new value."""
    before, after = old.values(only_fixed=only_fixed), new.values(only_fixed=only_fixed)
    return {
        key: (value, after[key])
        for key, value in before.items()
        if key in after and repr(_sorted(after[key])) != repr(_sorted(value))
    }


def changes(old: Config, new: Config, *, only_fixed: bool = False) -> list[str]:
    """The `differences`, in words."""
    found = differences(old, new, only_fixed=only_fixed).items()
    return [
        f"{key} differs in {', '.join(_differing_names(before, after))}"
        if is_kwargs(key)
        else f"{key} is {after!r}, but was {before!r}"
        for key, (before, after) in found
    ]


def is_kwargs(key: str) -> bool:
    """Whether a dotted key is one of the `KWARGS`, or lies in one."""
    return tuple(part.strip() for part in key.split(".")[:2]) in KWARGS


def _differing_names(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    names = old.keys() | new.keys()
    return sorted(n for n in names if repr(_sorted(old.get(n))) != repr(_sorted(new.get(n))))


def fixed_changes(old: Config, new: Config) -> list[str]:
    return changes(old, new, only_fixed=True)


def _sorted(value: Any) -> Any:
    """Compared by repr, which makes NaN equal to itself, so key order must not show."""
    return sorted((k, _sorted(v)) for k, v in value.items()) if isinstance(value, dict) else value
