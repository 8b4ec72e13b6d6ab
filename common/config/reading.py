"""From a config's plain data to a `Config`, naming any key or value that is wrong."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from common import algorithms, settings
from common.base import limits, registry
from common.base.errors import UsageError, suggest
from common.config import FORMAT, KWARGS, SECTIONS, Config, env_ids, near_misses, rules
from common.config.sections import Dataset, Env
from common.portable import tags


def from_data(data: Mapping[str, Any]) -> Config:
    """Checks `data`, fills in the defaults, and resolves what is left to be picked."""
    config = rules.apply(read_sections(data))
    if len(config.to_toml().encode()) > limits.CONFIG_BYTES:
        raise UsageError(f"The config is over the limit of {limits.CONFIG_BYTES} bytes.")
    return config


def read_sections(data: Mapping[str, Any]) -> Config:
    """Checks all that does not depend on the environment."""
    limits.check_nesting(data, "The config")
    version = settings.read_value("format", data.get("format", FORMAT), int, {"at_least": 1})
    if version > FORMAT:
        raise UsageError(f"This config has format {version}, from a newer Chorus. Upgrade Chorus.")
    name = section_data(data, "algorithm").get("name", "")
    algorithm = algorithms.get(settings.read_value("algorithm.name", name, str, {}))
    kinds = {**SECTIONS, "algorithm": algorithm.settings}
    _check_keys(data, kinds, algorithm.name)
    try:
        known = {name: values for name, values in algorithm.defaults.items() if name in kinds}
        _check_keys(known, kinds, algorithm.name)
    except UsageError as error:
        raise UsageError(f"In the defaults that {algorithm.name} declares: {error}") from None
    _check_kwargs(data)
    sections: dict[str, Any] = {}
    for key, kind in kinds.items():
        given = {**algorithm.defaults.get(key, {}), **section_data(data, key)}
        sections[key] = settings.read_section(kind, key, given)
    sections["env"] = read_env(data)
    sections["algorithm"] = dataclasses.replace(sections["algorithm"], name=algorithm.name)
    seed = read_seed(data)
    if (network := sections["algorithm"].network) not in registry.BUILT_IN_NETWORKS:
        registry.network(network)
    config = Config(seed=seed, **sections)
    rules.check_early(config)
    return config


def read_seed(data: Mapping[str, Any]) -> int:
    return settings.read_value("seed", data.get("seed", 0), int, {"at_least": 0})


def read_env(data: Mapping[str, Any]) -> Env:
    """The `env` section alone, which is needed to pick a default algorithm."""
    others = {name: value for name, value in data.items() if name != "algorithm"}
    _check_keys(others, SECTIONS, "")
    _check_kwargs(data)
    env = settings.read_section(Env, "env", section_data(data, "env"))
    if not env.id and not read_dataset(data).offline:
        raise UsageError("env.id is not set. Name an environment, as in --env=CartPole-v1.")
    if ":" in env.id and env.id.rpartition(":")[0] not in env_ids.PREFIXED:
        # Gymnasium imports the part before a colon, and a config must never load code.
        raise UsageError(
            f"env.id {env.id[:100]!r} may not name a module. "
            "Load the module with --imports, and give the id alone. "
            f"The families are {', '.join(name + ':' for name in env_ids.PREFIXED)}"
        )
    return env


def read_dataset(data: Mapping[str, Any]) -> Dataset:
    """The `dataset` section alone, once `read_env` has checked the keys."""
    return settings.read_section(Dataset, "dataset", section_data(data, "dataset"))


def section_data(data: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    """One section of a config that has not been checked yet."""
    section = data.get(name, {})
    if not isinstance(section, Mapping):
        example = next(iter(settings.fields(SECTIONS[name])))
        raise UsageError(
            f"{name} is a section, not a value. Set a key in it, like {name}.{example}."
        )
    return section


def _check_kwargs(data: Mapping[str, Any]) -> None:
    for section, key in KWARGS:
        table, name = section_data(data, section).get(key, {}), f"{section}.{key}"
        if not isinstance(table, dict) or tags.tag_of(table) == tags.ENV:
            raise UsageError(f"{name} must be a table, like {{size = 8}}. Or set {name}.size.")
        near_misses.refuse(table, name)
        tags.check(table, name)


def _check_keys(data: Mapping[str, Any], kinds: Mapping[str, type], algorithm: str) -> None:
    valid = ["format", "seed"]
    valid += [f"{name}.{key}" for name, kind in kinds.items() for key in settings.fields(kind)]
    for name, value in data.items():
        is_section = name in kinds or (isinstance(value, Mapping) and name not in valid)
        for key in [f"{name}.{key}" for key in section_data(data, name)] if is_section else [name]:
            if key in valid:
                continue
            # A right name in the wrong section is likelier than a misspelling.
            moved = [each for each in valid if each.split(".")[-1] == key.split(".")[-1]]
            advice = f"Did you mean {' or '.join(moved)}?" if moved else suggest(key, valid)
            owner = f" for {algorithm}" if name == "algorithm" else ""
            raise UsageError(f"Unknown setting {key[:100]}{owner}. {advice}")
