"""search.json: what a search is, and every trial that it has begun. Nothing else is remembered."""

from pathlib import Path
from typing import Literal

import msgspec

from common.base.errors import ChorusError, UsageError
from common.config import is_kwargs
from common.process import imports
from common.storage import records
from common.storage.run_folder import RunFolder
from launch.sweeps.run import SEARCH_FILE

_MOST_NAMED = 5


class Trial(msgspec.Struct):
    number: int  # From 1.
    values: dict[str, str]  # By key, each as `--set` would take it.
    status: Literal["running", "finished", "pruned", "failed"] = "running"
    stages: list[float] = []  # Its mean return up to the end of each stage that it passed.
    failure: str = ""

    @property
    def score(self) -> float:
        """Only that of a finished trial covers the whole budget."""
        return self.stages[-1]

    @property
    def assignments(self) -> list[str]:
        return [f"{key}={value}" for key, value in self.values.items()]


class _Code(msgspec.Struct):
    imports: dict[str, str]


class _Begun(msgspec.Struct):
    """Part of a run.json. `stored_experiment` would need the run's --imports to be loaded."""

    experiment: _Code


class Record(msgspec.Struct, kw_only=True):
    format: int = records.FORMAT
    ranges: dict[str, str]
    slow: bool  # `env.slow`, which a busier machine might time otherwise.
    competitive: bool | None = None  # `env.competitive`, which rests on a few seconds of play.
    settings: dict[str, str]  # Of the starting config, resolved.
    imports: dict[str, str]  # A digest of each module.
    trials: list[Trial] = []

    def ranked(self) -> list[Trial]:
        """The finished trials, best first."""
        finished = [trial for trial in self.trials if trial.status == "finished"]
        return sorted(finished, key=lambda trial: -trial.score)


def read(root: Path) -> Record | None:
    try:
        return records.read(root / SEARCH_FILE, Record)
    except UsageError:
        raise
    except ChorusError:
        raise UsageError(
            f"{root / SEARCH_FILE} is damaged. Restore it, or pick a new --root_dir."
        ) from None


def write(root: Path, record: Record) -> None:
    records.write(root / SEARCH_FILE, record, private=True)


def check_same(root: Path, old: Record, new: Record, *, allow_changed_imports: bool) -> None:
    """Refuses to go on if new trials could not be compared with the old ones."""
    changes = [
        f"--search {key} is {new.ranges.get(key, 'left out')}, but was "
        f"{old.ranges.get(key, 'left out')}"
        for key in sorted({*old.ranges, *new.ranges})
        if old.ranges.get(key) != new.ranges.get(key)
    ]
    changes += [
        f"{key} differs"
        if is_kwargs(key.split()[0])
        else f"{key} is {new.settings[key]}, but was {value}"
        for key, value in old.settings.items()
        if new.settings.get(key, value) != value
    ]
    if changes:
        raise UsageError(
            f"{root} holds another search: {'; '.join(changes[:_MOST_NAMED])}. Put that back to "
            "go on with it, or pick a new --root_dir."
        )
    edited = imports.changed(old.imports, new.imports) or imports.added_or_gone(
        old.imports, new.imports
    )
    if edited and not allow_changed_imports:
        raise UsageError(
            f"The --imports code ({', '.join(edited)}) has changed since the search in {root} "
            "began. Pick a new --root_dir, or pass --allow_changed_imports."
        )


def check_code(record: Record, folder: RunFolder) -> None:
    """Each run loads the --imports afresh, so an edit in the middle of a search reaches it."""
    begun = records.read_if_whole(folder.record_file, _Begun)
    if begun and (edited := imports.changed(record.imports, begun.experiment.imports)):
        raise UsageError(
            f"The --imports code ({', '.join(edited)}) had changed when {folder} began. Put the "
            "code back and delete that folder, or pass --allow_changed_imports."
        )
