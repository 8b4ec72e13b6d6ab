"""Reads the configs that earlier releases stored, so that they mean what they meant then.

A run stores every setting that it has, so a later change of a default never reaches it. A setting
that is added later needs a line here, and a new `FORMAT`.
"""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any

from common import settings
from common.algorithms import catalogue
from common.base.errors import UsageError
from common.config import FORMAT, env_ids, reading
from common.portable import registrations, tags

# By format: what an older config means if it lacks these. Never change a value.
_ADDED: dict[int, dict[str, Any]] = {
    4: {
        "env.isolated": "none",
        "env.close_timeout_seconds": 60.0,
        "env.competitive": "none",
        "algorithm.recipe": "classic",
        "algorithm.critic_hidden_sizes": [],
        "algorithm.clip_observations": True,
        "actor.warm_up_hold_steps": 1,
        "replay.hindsight_goals": 0,
        "replay.reuse": 1,
        "learner.accelerated": False,
        "eval.fresh_envs": "none",
        "eval.tolerance": 0.0,
    },
    5: {
        "algorithm.blend_cloning": False,
        "algorithm.critics": 2,
        "algorithm.cross_norm": False,
        "algorithm.final_rate_share": 1.0,
        "algorithm.gate_inputs": False,
        "algorithm.join_observations": False,
        "algorithm.normalize_rewards": False,
        "algorithm.path_consistency": False,
        "algorithm.pretraining_share": 0.0,
        "algorithm.random_shift": 0,
        "algorithm.representation": "none",
        "algorithm.shared_distribution": False,
        "algorithm.standardize_actions": False,
        "dataset.held_out": 0.0,
        "dataset.imitation_updates": 0,
        "eval.endless_steps": "none",
    },
    6: {
        "algorithm.activation": "relu",
        "algorithm.average_updates": 0,
        "algorithm.burn_in": 4,
        "algorithm.linear_deviations": 5.0,
        "algorithm.lstm_size": 0,
        "algorithm.most_decay_updates": 0,
        "algorithm.patience_steps": 0,
        "algorithm.skip_inputs": False,
        "algorithm.unroll_steps": 16,
        "env.cost_key": "none",
        "env.cost_limit": "none",
        "env.critic_keys": [],
        "env.max_items": "none",
    },
}
_ADDED_TO_PPO = {
    "algorithm.clip_globally": False,
    "algorithm.decay_updates": "none",
}


def of_run(data: Mapping[str, Any]) -> Mapping[str, Any]:
    """A config that a run stored, in today's format."""
    version = reading.read_format(data)
    if version == FORMAT:
        return data
    values = settings.flattened(data)
    kinds = catalogue.settings_by_recipe(str(values.get("algorithm.name", ""))).values()
    declared = {f"algorithm.{each.name}" for kind in kinds for each in dataclasses.fields(kind)}
    for since, added in _ADDED.items():
        fitting = {k: v for k, v in added.items() if k in declared or "algorithm." not in k}
        values = fitting | values if version < since else values
    if values.get("algorithm.name") == "ppo" and version < 4:
        values = _ADDED_TO_PPO | values
    if env_ids.atari_game(str(values.get("env.id"))):
        values = {"env.raw": True} | values  # Before this setting, games were taken as they come.
    unused = reading.without_effect(values)  # Before format 4, a config held those too.
    return settings.without(settings.nested(values), unused) | {"format": FORMAT}


def of_file(data: Mapping[str, Any]) -> Mapping[str, Any]:
    """A config file. If a run wrote it, any setting that it lacks was added since or taken out."""
    env = reading.section_data(data, "env")
    if "format" not in data or "worker_index_kwarg" not in env:
        return data
    # env.isolated is newer than env.raw, so that was taken out.
    return of_run({**data, "env": {"raw": False, **env}} if "isolated" in env else data)


def kwargs_as_stored(kwargs: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    """The values that format 1 made of the same `chorus.train` call, which its run goes on with."""
    kept: dict[str, Any] = {}
    for key in kwargs.keys() & stored.keys():
        with contextlib.suppress(UsageError):
            tagged = tags.any_in(kwargs[key]) and not tags.any_in(kwargs[key], [tags.ENV])
            if tagged and not tags.any_in(stored[key]):
                then = _in_format_1(tags.decode(kwargs[key], registrations.find_object))
                kept |= {key: stored[key]} if then == stored[key] else {}
    return kept


def _in_format_1(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): _in_format_1(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_in_format_1, value))
    if value is None:
        return settings.NONE
    if not isinstance(value, bool | int | float | str):
        return value if hasattr(value, "isoformat") else NotImplemented
    return value
