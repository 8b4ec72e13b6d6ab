"""All that a run's manifests depend on, and how large its pods must be."""

import dataclasses
import hashlib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from common.assembly import memory
from common.base.errors import UsageError, suggest
from common.config import Config, reading
from common.config.experiment import Experiment
from common.portable import tags

KEY_SECRET = "chorus-key"
_NAME_CHARACTERS = 40  # A pod's host name adds its role and number, and must stay within 63.
_MIB = 1 << 20
_HEADROOM = 1.25

_CHECKPOINT_BYTES_PER_SECOND = 15e6  # Half of what Reverb writes on an idle core.
_QUANTITIES = {
    "cpu": (r"\d+(\.\d{1,3})?|\d+m", "2 or 500m"),
    "memory": (r"\d+(\.\d+)?[MGT]i?", "4Gi"),
    "storage": (r"\d+(\.\d+)?[MGT]i?", "20Gi"),
    "gpus": (r"\d+", "2"),
    "tpus": (r"\d+", "8"),
}


@dataclasses.dataclass(frozen=True)
class Plan:
    experiment: Experiment
    title: str  # The run's name as the user wrote it.
    image: str
    num_actors: int
    resources: Mapping[str, str]  # By ROLE.KIND.
    imports: Sequence[str] = ()
    env_python: str | None = None
    allow_changed_imports: bool = False
    root_dir: str | None = None  # The learner's, on an object store.
    variable_server: bool = False
    service_account: str | None = None
    secret: str | None = None
    key_secret: str = KEY_SECRET
    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # Those that may change.
    learner_image: str | None = None
    cloud: str | None = None
    node_labels: Mapping[str, dict[str, str]] = dataclasses.field(default_factory=dict)  # By role.

    @property
    def name(self) -> str:
        return object_name(self.title)

    @property
    def config_is_secret(self) -> bool:
        """Any argument of the environment may be a password."""
        return self.experiment.config.has_kwargs

    @property
    def variables(self) -> list[str]:
        """The environment variables that the environment's arguments refer to."""
        config = self.experiment.config
        return sorted(set(_references([config.env.kwargs, config.eval.env_kwargs])))

    def needs_credentials(self, role: str) -> bool:
        config = self.experiment.config
        uris = {
            "actor": config.archive.uri,
            "server": config.dataset.uri,
            "variables": config.dataset.uri,
        }
        return role == "learner" or uris[role] is not None

    @property
    def server_grace_seconds(self) -> int:
        """For two checkpoints, since one may have just begun."""
        seconds = memory.table_bytes(self.experiment) / _CHECKPOINT_BYTES_PER_SECOND
        return 60 + 2 * math.ceil(seconds)


def _references(value: Any) -> Iterator[str]:
    if tags.tag_of(value) == tags.ENV:
        yield value[tags.ENV]
    elif isinstance(value, Mapping | list):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _references(part)


def changeable_defaults(config: Config, user_settings: Mapping[str, Any]) -> dict[str, Any]:
    """They follow the budget, the device and the release, each of which a resume may change."""
    data = config.to_data()
    defaults = {
        section: {
            key: value
            for key, value in data[section].items()
            if key != "name" and key not in reading.section_data(user_settings, section)
        }
        for section in ("algorithm", "actor", "replay", "learner", "eval")
    }
    users_kwargs = reading.section_data(user_settings, "env").get("kwargs", {})
    added = {key: value for key, value in data["env"]["kwargs"].items() if key not in users_kwargs}
    defaults["env"] = {"kwargs": added} if added else {}
    return {section: values for section, values in defaults.items() if values}


def object_name(title: str) -> str:
    """`title` as a name that Kubernetes takes. Different titles get different names."""
    if re.fullmatch(r"[a-z]([a-z0-9-]*[a-z0-9])?", title) and len(title) <= _NAME_CHARACTERS:
        return title
    words = re.sub(r"^[^a-z]+", "", "-".join(re.findall(r"[a-z0-9]+", title.lower())))
    digest = hashlib.sha256(title.encode()).hexdigest()[:6]
    return f"{words[: _NAME_CHARACTERS - 7].rstrip('-') or 'run'}-{digest}"


def resources(experiment: Experiment, changes: Sequence[str] = ()) -> dict[str, str]:
    """The sizes that fit the experiment, with each ROLE.KIND=QUANTITY in `changes` put in."""
    config = experiment.config
    # Beside those that are kept, one checkpoint is being written.
    checkpoints = (config.checkpoint.keep + 1) * memory.table_bytes(experiment)
    sizes = {
        "server.cpu": "2",
        "server.memory": _mebibytes(memory.estimate_bytes(experiment) * _HEADROOM + 256 * _MIB),
        "server.storage": f"{math.ceil(checkpoints / 2**30) + 1}Gi",
        "variables.cpu": "2",
        "variables.memory": "2Gi",
        "learner.cpu": "2",
        "learner.memory": _mebibytes(4096 * _MIB + memory.learner_bytes(experiment)),
        "learner.storage": "10Gi",
        "learner.gpus": "1",
        "learner.tpus": "4",  # A pod must take all the chips of its node.
        "actor.cpu": "1",
        "actor.memory": "2Gi",
    }
    for change in changes:
        key, _, quantity = (part.strip() for part in change.partition("="))
        if key not in sizes:
            raise UsageError(f"Unknown --resource {key!r}. {suggest(key, sizes)}")
        pattern, example = _QUANTITIES[key.split(".")[1]]
        if not re.fullmatch(pattern, quantity, re.ASCII) or not re.search("[1-9]", quantity):
            raise UsageError(f"--resource {key} must be like {example}, not {quantity!r}.")
        sizes[key] = quantity
    return sizes


def _mebibytes(size: float) -> str:
    return f"{math.ceil(size / (128 * _MIB)) * 128}Mi"
