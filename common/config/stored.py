"""An experiment as it is stored in a run's folder, and sent between its roles."""

import msgspec

from common import settings
from common.algorithms import catalogue
from common.base import registry
from common.base.errors import MalformedMessage, UsageError
from common.config import migrations, reading, toml_text
from common.config.experiment import Experiment
from common.spaces import Spaces


class ExperimentRecord(msgspec.Struct, frozen=True):
    config: str  # TOML, which keeps infinities and dates in env.kwargs.
    spaces: Spaces
    imports: dict[str, str]

    @classmethod
    def of(cls, experiment: Experiment) -> "ExperimentRecord":
        return cls(experiment.config.to_toml(), experiment.spaces, dict(experiment.imports))

    def read(self, source: str) -> Experiment:
        try:
            data = toml_text.parse(self.config, "It")
            _check_not_registered(dict(reading.section_data(data, "algorithm")))
            config = reading.from_data(migrations.of_run(data))
            catalogue.check_fits(catalogue.of(config.algorithm), self.spaces)
        except UsageError as error:
            raise MalformedMessage(f"The config in {source} cannot be used. {error}") from None
        return Experiment(config, self.spaces, self.imports)


def _check_not_registered(section: dict) -> None:
    """Refuses the settings of a user's agent that had its name before Chorus did."""
    name, general = str(section.get("name")), settings.fields(catalogue.RegisteredSettings).keys()
    for algorithm in catalogue.recipes(name).values():
        if settings.fields(algorithm.settings).keys() - general and section.keys() <= general:
            raise UsageError(f"Its {name} is a registered agent, not Chorus's. {registry.HINT}")
