"""Experiments that start from a stored run, so that no later change of a default reaches them."""

import contextlib
import logging
from collections.abc import Mapping
from typing import Any

from common import config as configs
from common import settings
from common.algorithms import catalogue
from common.assembly import layers, resolving
from common.assembly.layers import Layers
from common.base.errors import UsageError
from common.config import Config, migrations, reading, rules, toml_text
from common.config.experiment import Experiment
from common.environments import families
from common.environments.inspection import Inspection
from common.process import children, signals

_log = logging.getLogger(__name__)

_MOST_LISTED = 8


def resolve(
    stated: Layers,
    stored: Experiment,
    digests: Mapping[str, str],
    deadline_seconds: float,
    ended_by: str = "",
) -> Experiment:
    """The stored experiment, with what the user gives. The caller refuses a change that is fixed.

    `ended_by` is the stop condition at which the run last ended.
    """
    stated = stated.accepting(stored.config.to_data())
    if not _is_same_task(stated, stored.config):
        return resolving.resolve(stated, digests, deadline_seconds)
    stated = _without_unused(stated, stored.config)
    data = over_stored(stated, stored.config, ended_by)
    inspection = resolving.inspect(data, deadline_seconds, stored.spaces, resumes=True)
    if stored.config.replay.hindsight_goals and inspection.complete and not inspection.has_goals:
        data = toml_text.merge(data, {"replay": {"hindsight_goals": 0}})  # Its warnings say why.
    try:
        config = resolving.fit(Layers(user=[data]), inspection).config
    except UsageError:
        # If only the stored pack size is in the way, the caller's refusal gives better advice.
        picked = {"replay": {"sequences_per_item": 0}}
        config = resolving.fit(Layers(user=[data, picked, stated.user_data]), inspection).config
    _say_what_is_kept(config, stated, inspection)
    return resolving.finish(config, inspection, digests, deadline_seconds, resumes=True)


def _without_unused(stated: Layers, stored: Config) -> Layers:
    """A run resumes by the command that began it, though a new run may be refused part of that."""
    asked = settings.flattened(stated.user_data)
    unused = reading.without_effect({**settings.flattened(stored.to_data()), **asked})
    if ignored := sorted(unused & asked.keys()):
        _log.warning("%s cannot affect this run. Leave that out.", " and ".join(ignored))
    return stated.without(ignored)


def over_stored(stated: Layers, stored: Config, ended_by: str = "") -> dict[str, Any]:
    """The user's settings over the stored ones. The preset has had its say."""
    stated = stated.accepting(stored.to_data())
    base, by_user = rules.unresolved(stored), stated.user_data
    for section, key in configs.KWARGS:
        # A table that the user alone gives is whole: a key that it lacks was taken out.
        from_preset = key in reading.section_data(stated.preset, section)
        if key in reading.section_data(by_user, section) and not from_preset:
            base[section][key] = {}
    if reading.section_data(by_user, "stop"):
        base["stop"] = _stops_kept(stated, stored, ended_by)
    data = layers.combine(base, *stated.user)
    for section, key in configs.KWARGS:
        if isinstance(table := data[section][key], dict):
            data[section][key] = table | migrations.kwargs_as_stored(
                table, getattr(getattr(stored, section), key)
            )
    return data


def seeded(stated: Layers, source: Config) -> Layers:
    """The settings of a new run that takes `source`'s weights, and so the shape of its networks.

    Those of an offline run fit no other algorithm, which starts from the same logs instead.
    """
    named = reading.section_data(stated.data, "algorithm").get("name")
    another = bool(named) and str(named).casefold() != source.algorithm.name
    goes_online = another or (not named and catalogue.of(source.algorithm).needs_dataset)
    has_logs = "uri" in reading.section_data(stated.data, "dataset")
    if source.dataset.offline and goes_online and not has_logs:
        logs = {"dataset": {"uri": source.dataset.uri, "prefill": True}}
        return Layers(stated.preset, [logs, *stated.user])
    if another:
        return stated
    fields, values = settings.fields(source.algorithm), settings.to_data(source.algorithm)
    shape = {
        key: values[key]
        for key, field in fields.items()
        if field.metadata["fixed"] and field.metadata["in_weights"]
    }
    hidden = {"env": {"critic_keys": list(keys)}} if (keys := source.env.critic_keys) else {}
    return Layers(stated.preset, [{"algorithm": shape, **hidden}, *stated.user])


def _stops_kept(stated: Layers, stored: Config, ended_by: str) -> dict[str, Any]:
    """The user's stop keys replace the stored ones, except those that were not the user's.

    Those keep their stored values, but a limit that the run has reached is no use any more.
    """
    preset, by_user = (
        reading.section_data(each, "stop") for each in (stated.preset, stated.user_data)
    )
    keys = set(preset)
    if stored.dataset.offline and "seconds" not in by_user:
        keys.add("train_steps")
    return {
        key: value if key in keys and f"stop.{key}" != ended_by else preset.get(key, settings.NONE)
        for key, value in stored.to_data()["stop"].items()
    }


def _is_same_task(stated: Layers, stored: Config) -> bool:
    """Whether the environment and the algorithm that the command names, if any, are the run's."""
    data = stated.data
    name = reading.section_data(data, "algorithm").get("name") or stored.algorithm.name
    env_id = reading.section_data(data, "env").get("id", stored.env.id)
    if str(name).strip().casefold() != stored.algorithm.name:
        return False
    if env_id == stored.env.id:
        return True
    env = reading.read_env(data)
    # In a child, because finding a family imports its simulator.
    exact = children.call_in_child("chorus-probe", lambda: families.exact_id(env), signals.check)
    return exact == stored.env.id


def _say_what_is_kept(config: Config, stated: Layers, inspection: Inspection) -> None:
    """The user may have meant a preset's value, or the default of a setting that they took out."""
    with contextlib.suppress(UsageError):  # The command may make sense only with the stored run.
        measured = {"env": {"slow": config.env.slow, "competitive": config.env.competitive}}
        fresh = resolving.fit(Layers(stated.preset, [measured, *stated.user]), inspection).config
        differing = configs.differences(config, fresh)
        if recipes := differing.get("algorithm.recipe"):  # The other differences follow from it.
            _log.info("The run keeps its algorithm.recipe=%r. A new run would get %r.", *recipes)
        elif differing:
            kept = [k if configs.is_kwargs(k) else f"{k}={v!r}" for k, (v, _) in differing.items()]
            more = f" and {len(kept) - _MOST_LISTED} more" * (len(kept) > _MOST_LISTED)
            _log.info(
                "The run keeps its own %s%s, where a new run would differ. --set changes them.",
                ", ".join(kept[:_MOST_LISTED]),
                more,
            )
