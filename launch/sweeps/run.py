"""One run of a sweep: where it lives, what it was given, and whether it is done."""

import dataclasses
import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import tomli_w

from common import settings
from common.assembly.layers import Layers
from common.config import reading
from common.storage import atomic, records
from common.storage.run_folder import EVALUATION, RunFolder

SEARCH_FILE = "search.json"  # Only the folder of a search has one.
_LONGEST_NAME = 100


class _Record(msgspec.Struct):
    """sweep.json in a run's folder: the settings that the sweep gave it, by key."""

    settings: dict[str, str]
    own: dict[str, str] | None = None  # Without the preset's values. The first release lacks it.
    format: int = records.FORMAT


class _Evaluation(msgspec.Struct):
    info: dict[str, float] = {}


@dataclasses.dataclass(frozen=True)
class Run:
    root: Path  # Of the sweep.
    variant: tuple[str, ...]  # Its KEY=VALUE for each axis of the grid.
    bsuite_id: str | None
    seed: int
    preset: str | None
    given: Layers
    start: Mapping[str, Any] | None  # The whole config to begin with, if another seed has begun.
    measured: Sequence[str]  # As KEY=VALUE, from `measured_settings`.
    flags: Sequence[str]  # The others, for `chorus train`.
    title: str = ""  # What its name begins with, where no grid sets it apart.
    recipe: str = ""  # That of the sweep's other runs, whatever the default is by now.

    def experiment(self, file: Path) -> list[str]:
        """The flags that give `chorus train` this run's settings. It writes them to `file`."""
        begun = self.folder.record_file.exists()
        if self.start is not None and not begun:
            data, flags = self.start, []
        else:
            data, flags = self.given.user_data, [f"--preset={self.preset}"] * bool(self.preset)
            flags += [] if begun else [f"--set={each}" for each in self.measured]
            flags += [f"--set=algorithm.recipe={self.recipe}"] * bool(self.recipe and not begun)
        atomic.write_file(file, tomli_w.dumps({**data, "seed": self.seed}).encode(), private=True)
        return [f"--config={file}", *flags]

    def _as_record(self) -> _Record:
        seed = {"seed": self.seed}
        own = self.given.user_data | seed | ({"preset": self.preset} if self.preset else {})
        return _Record(dict(_by_key(self.given.data | seed)), dict(_by_key(own)))

    @property
    def variant_folder(self) -> Path:
        return variant_folder(self.root, self.variant)

    @property
    def folder(self) -> RunFolder:
        return RunFolder(task_folder(self.root, self.variant, self.bsuite_id) / f"seed-{self.seed}")

    @property
    def name(self) -> str:
        words = [self.title, *self.variant, self.bsuite_id, f"seed {self.seed}"]
        return " ".join(filter(None, words))

    def record(self) -> None:
        records.write(self.folder.root / "sweep.json", self._as_record(), private=True)

    def changed_settings(self) -> list[str]:
        """Those that the user has changed. A change to the preset itself is none."""
        now = self._as_record()
        record = records.read_if_whole(self.folder.root / "sweep.json", _Record) or now
        old, new = record.own or record.settings, dict(now.own or {})
        if record.own is None and new.pop("preset", ""):
            # Which values were the preset's is not known, but its task never changes.
            new |= {k: v for k, v in now.settings.items() if k in ("env.id", "algorithm.name")}
            old = {key: value for key, value in old.items() if key in new}
        keys = {*old, *new} - reading.without_effect(settings.flattened(self.given.data))
        return sorted(key for key in keys if old.get(key) != new.get(key))

    @property
    def labels(self) -> dict[str, str]:
        """What sets it apart in a table, but for its seed."""
        axes = dict(each.split("=", 1) for each in self.variant)
        return axes | ({"bsuite_id": self.bsuite_id} if self.bsuite_id else {})

    def info(self) -> dict[str, float]:
        """The means of `env.info_keys` in the episodes that scored its best policy, by column."""
        try:
            text = (self.folder.best_policy / EVALUATION).read_bytes()
            best: _Evaluation = msgspec.json.decode(text, type=_Evaluation)
        except (FileNotFoundError, msgspec.DecodeError):
            return {}
        return {f"eval_info/{key}": mean for key, mean in best.info.items()}

    def has_ended(self) -> bool:
        summary = self.folder.read_summary()
        return summary is not None and summary.ended_well

    def is_done(self) -> bool:
        return self.has_ended() and not self.changed_settings()


def measured_settings(slow: bool | None, competitive: bool | None) -> tuple[str, ...]:
    """Those that are found once for all seeds, on a machine that the sweep has not loaded yet."""
    game = [] if competitive is None else [f"env.competitive={competitive}"]
    return f"env.slow={bool(slow)}", *game


def variant_folder(root: Path, variant: Sequence[str]) -> Path:
    return root / _folder_name(",".join(variant))


def task_folder(root: Path, variant: Sequence[str], bsuite_id: str | None) -> Path:
    """It holds a run for each seed."""
    return variant_folder(root, variant) / (bsuite_id or "").replace("/", "-")


def _by_key(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in data.items():
        if isinstance(value, Mapping):
            yield from _by_key(value, f"{prefix}{key}.")
        else:
            yield prefix + key, repr(value)


def _folder_name(text: str) -> str:
    """Readable, and another for each text."""
    name = re.sub(r"[^\w.,=+-]+", "_", text, flags=re.ASCII)[:_LONGEST_NAME]
    return name if name == text else f"{name}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"
