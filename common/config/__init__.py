"""The settings of a run. A config is data: registered names and values, never code."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import tomli_w

from common import settings
from common.algorithms.declaration import AlgorithmSettings, RolloutSettings
from common.config.sections import (
    LARGEST_PACK,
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

# 2 added the tagged values of env.kwargs, and 3 its references to environment variables. 4 holds
# only the settings that its run uses, and has schedules that follow the budget. 5 and 6 have more
# settings.
FORMAT = 6
# The settings that hold an environment's own arguments, whose values no message may show.
KWARGS = (("env", "kwargs"), ("eval", "env_kwargs"))
_OF_A_WARM_UP = ("actor.initial_collect_steps", "actor.warm_up_hold_steps", "replay.min_size")
_OF_A_REPLAY = (
    "replay.capacity",
    "replay.samples_per_insert",
    "replay.reuse",
    "learner.updates_per_call",
)
_OF_STEPS = ("eval.interval_env_steps", "stop.env_steps", "stop.episodes")

SECTIONS: Mapping[str, type] = {
    "env": Env,
    "algorithm": AlgorithmSettings,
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
    algorithm: AlgorithmSettings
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
        if isinstance(self.algorithm, RolloutSettings):
            return self.algorithm.rollouts or self.algorithm.enough_rollouts(self.actor.num_envs)
        return self.learner.updates_per_call * self.algorithm.batch_size

    @property
    def usual_pack(self) -> int:
        """What `replay.sequences_per_item=0` picks."""
        batch = self.sequences_per_call if self.algorithm.on_policy else self.algorithm.batch_size
        return math.gcd(self.actor.num_envs, batch, 1 if self.replay.prioritized else LARGEST_PACK)

    @property
    def for_stock_clients(self) -> bool:
        """It has their layout, and no other reason for that."""
        return self.replay.sequences_per_item == 1 < self.usual_pack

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
        values, used = settings.flattened({"seed": self.seed, **sections}), self.values()
        return settings.nested({"format": FORMAT} | {key: values[key] for key in used})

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
        unused = unused_keys(type(self.algorithm), offline=self.dataset.offline)
        return {key: value for key, value in values.items() if key not in unused}


def unused_keys(kind: type[AlgorithmSettings], *, offline: bool) -> dict[str, str]:
    """The settings that a run lacks because they would have no effect, each with the reason."""
    taken_away = (field.name for field in dataclasses.fields(kind) if not field.init)
    unused = {f"algorithm.{name}": "has no use for it" for name in taken_away}
    if kind.on_policy:
        why = "trains on a queue of fresh rollouts, as algorithm.rollouts and algorithm.epochs say"
        unused |= dict.fromkeys([*_OF_A_WARM_UP, *_OF_A_REPLAY], why)
    if offline:
        unused |= dict.fromkeys([*_OF_A_WARM_UP, *_OF_STEPS], "takes no steps in an offline run")
    return unused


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
