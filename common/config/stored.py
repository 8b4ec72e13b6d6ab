"""Experiments and configs as they are stored, read so that they mean what they meant then."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from common import algorithms
from common.base import registry
from common.base.errors import MalformedMessage, UsageError
from common.config import env_ids, reading, toml_text
from common.config.experiment import Experiment
from common.spaces import Spaces

_DEFAULTS = Path(__file__).with_name("stored_defaults.toml")


class ExperimentRecord(msgspec.Struct, frozen=True):
    """An `Experiment`, as it is sent and stored."""

    config: str  # TOML, which keeps infinities and dates in env.kwargs.
    spaces: Spaces
    imports: dict[str, str]

    @classmethod
    def of(cls, experiment: Experiment) -> "ExperimentRecord":
        return cls(experiment.config.to_toml(), experiment.spaces, dict(experiment.imports))

    def read(self, source: str) -> Experiment:
        try:
            data = toml_text.parse(self.config, "It")
            checked = reading.from_data(completed(data))
            algorithm = algorithms.get(checked.algorithm.name)
            algorithm.check_fits(self.spaces)
            algorithm.check_wrote(reading.section_data(data, "algorithm"))
        except UsageError as error:
            raise MalformedMessage(f"The config in {source} cannot be used. {error}") from None
        return Experiment(checked, self.spaces, self.imports)


def completed(data: Mapping[str, Any]) -> dict[str, Any]:
    """A run's config with every setting, so that none takes a default of today's."""
    return toml_text.merge(_meanings("format_1", data), _with_later_settings(data))


def migrated(data: Mapping[str, Any]) -> Mapping[str, Any]:
    """A config file. One that a run wrote gets the settings that were added since.

    Any others that it lacks were taken out by its user, who wants the defaults.
    """
    if not written_by_a_run(data):
        return data
    if "isolated" in reading.section_data(data, "env"):  # It is newer than env.raw.
        data = toml_text.merge({"env": {"raw": False}}, data)
    return _with_later_settings(data)


def written_by_a_run(data: Mapping[str, Any]) -> bool:
    return "format" in data and "worker_index_kwarg" in reading.section_data(data, "env")


def _with_later_settings(data: Mapping[str, Any]) -> dict[str, Any]:
    later = _meanings("added_later", data)
    if env_ids.atari_game(str(reading.section_data(data, "env").get("id"))):
        # Before this setting, Atari games were taken as they come.
        later = toml_text.merge(later, {"env": {"raw": True}})
    return toml_text.merge(later, data)


def _meanings(part: str, data: Mapping[str, Any]) -> dict[str, Any]:
    name, tables = str(reading.section_data(data, "algorithm").get("name")), _tables()[part]
    # A registered algorithm is the user's, even if Chorus has one of that name by now.
    own = {} if name in registry.algorithms else tables.get(name, {})
    return toml_text.merge(tables["all"], own)


@functools.cache
def _tables() -> dict[str, Any]:
    return toml_text.read_file(_DEFAULTS)
