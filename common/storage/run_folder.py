"""A run's folder: where things are in it, and the records that say which run it is."""

import contextlib
import hashlib
import itertools
import logging
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec

from common.config import conditions
from common.config.experiment import Experiment
from common.config.stored import ExperimentRecord
from common.portable import registrations
from common.process import imports
from common.storage import atomic, records
from common.storage.followed import Followed

_log = logging.getLogger(__name__)

Outcome = Literal["solved", "finished", "stopped", "failed"]

# Beside TensorFlow's files: the first two in best_policy, the last in a policy checkpoint.
EVALUATION, WEIGHTS, PREVIOUS = "evaluation.json", "weights.npz", "previous.json"
OWNER = "owner.json"  # In a replay checkpoint: the run's id, and its experiment.
DATA_FILE = "the file "  # Begins the name of a fingerprint.


class _RunRecord(msgspec.Struct):
    experiment: ExperimentRecord
    format: int = records.FORMAT
    fingerprints: dict[str, str] = {}  # Of what a Python caller gave the run, by its name.


class _RunId(msgspec.Struct):
    run_id: str


class Identity(msgspec.Struct):
    """Which run a learner's folder belongs to."""

    run_id: str
    starts: int  # Of learners before this one.
    format: int = records.FORMAT


class Summary(msgspec.Struct, kw_only=True):
    """summary.json: how the run stood when its learner last left."""

    format: int = records.FORMAT
    status: Outcome
    reason: str  # The signal, the error, or the stop condition and after a `;` what went amiss.
    env_steps: int
    train_steps: int
    eval_return: float | None  # That of best_policy, from episodes that did not pick it.
    last_eval_return: float | None
    wall_seconds: float
    episodes: int = 0  # Those collected.
    eval_cut_at: int | None = None  # Steps, if episodes of eval_return had not ended by then.

    @property
    def condition(self) -> str:
        return self.reason.partition(";")[0]

    @property
    def amiss(self) -> str:
        return self.reason.partition("; ")[2]

    @property
    def ended_well(self) -> bool:
        return self.status in ("solved", "finished")


def recorded_config(raw: bytes, source: object) -> bytes:
    """The config.toml that was written along with this run.json."""
    return records.decode(raw, _RunRecord, source).experiment.config.encode()


def _inside(name: str) -> Any:
    return property(lambda folder: folder.root / name)


class RunFolder:
    config: Path = _inside("config.toml")
    record_file: Path = _inside("run.json")
    spare_record: Path = _inside("checkpoints/experiment.json")
    registrations_file: Path = _inside(registrations.NAME)
    summary: Path = _inside("summary.json")
    metrics: Path = _inside("metrics.jsonl")
    dropped_metrics: Path = _inside("metrics.dropped.jsonl")
    policies: Path = _inside("policies")
    best_policy: Path = _inside("policies/best_policy")
    learner_identity: Path = _inside("checkpoints/learner/identity.json")
    # A copy of that, which is there once a checkpoint has been.
    checkpointed: Path = _inside("checkpoints/learner/checkpointed.json")
    # It is there from a change in what a score means until the learner has dropped the old ones.
    outdated_scores: Path = _inside("checkpoints/outdated_scores")
    replay_checkpoints: Path = _inside("checkpoints/replay")
    undelivered_episodes: Path = _inside("undelivered_episodes")
    _server: Path = _inside("server_address")

    def __init__(self, root: Path, uri: str | None = None) -> None:
        """With a `uri`, the run lives on an object store, and `root` is its local copy."""
        self._root, self.uri = root, uri
        self._followed: Followed | None = None

    @property
    def root(self) -> Path:
        return self._followed.path if self._followed else self._root

    @property
    def policy_checkpoints(self) -> atomic.Series:
        return atomic.Series(self.policies / "checkpoints", "policy_checkpoint_")

    @property
    def learner_checkpoints(self) -> atomic.Series:
        return atomic.Series(self.learner_identity.parent, "learner_")

    def follow(self) -> Path:
        """From now on, every path is where the folder has moved to. Returns a lasting alias."""
        self._followed = self._followed or Followed(self._root)
        return self._followed.alias

    @classmethod
    def on_store(cls, uri: str) -> "RunFolder":
        cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
        name = re.sub(r"\W", "-", uri.rsplit("/", 1)[1], flags=re.ASCII)[:40]
        return cls(
            cache / "chorus" / f"{name}-{hashlib.sha256(os.fsencode(uri)).hexdigest()[:16]}", uri
        )

    def __str__(self) -> str:
        return self.uri or str(self.root)

    def show(self, path: Path) -> str:
        """A path in the folder, as the user knows it."""
        return f"{self.uri}/{path.relative_to(self.root)}" if self.uri else str(path)

    def edited_config(self, number: object) -> Path:
        return self.root / f"config.edited-{number}.toml"

    def former_best(self, number: object) -> Path:
        return self.policies / f"former_{number}_best_policy"

    def log(self, name: str) -> Path:
        return self.root / "logs" / f"{name}.log"

    def episode_log(self, task: int) -> Path:
        return self.root / "logs" / f"episodes-{task}.jsonl"

    def stored_experiment(self) -> Experiment | None:
        stored = self._record()
        return stored[0].experiment.read(self.show(stored[1])) if stored else None

    def fingerprints(self) -> dict[str, str]:
        return stored[0].fingerprints if (stored := self._record()) else {}

    def _record(self) -> tuple[_RunRecord, Path] | None:
        """From run.json, or if that is lost, from the newest copy."""
        for path in (self.record_file, self.spare_record, *self._owners()):
            if record := records.read_if_whole(path, _RunRecord):
                return record, path
        return None

    def _owners(self) -> list[Path]:
        return sorted(self.replay_checkpoints.glob(f"replay_*/{OWNER}"), reverse=True)

    def identity(self) -> Identity | None:
        """That of the learner's last start, from wherever it has survived."""
        for path in (self.learner_identity, self.checkpointed):
            if identity := records.read_if_whole(path, Identity):
                return identity
        if self.learner_identity.exists() or self.learner_checkpoints.numbers():
            for path in self._owners():
                if (owner := records.read_if_whole(path, _RunId)) and owner.run_id:
                    return Identity(owner.run_id, 0)
        return None

    def has_cut_config(self) -> bool:
        """Whether config.toml is only the beginning of what was written to it."""
        whole = stored[0].experiment.config.encode().rstrip() if (stored := self._record()) else b""
        text = self.config.read_bytes().rstrip()
        return text != whole and whole.startswith(text)

    @contextlib.contextmanager
    def read_only(self) -> Iterator["RunFolder"]:
        """Itself, or for an object store an empty copy apart from the one that a learner uses."""
        if self.uri is None:
            yield self
            return
        with tempfile.TemporaryDirectory(prefix="chorus-") as scratch:
            yield RunFolder(Path(scratch), self.uri)

    def scores_stand(self, experiment: Experiment, fingerprints: Mapping[str, str] | None) -> bool:
        """Whether the run's scores so far mean what those of `experiment` will."""
        old = self.stored_experiment() or experiment
        same = conditions.digest(old) == conditions.digest(experiment)
        same &= not imports.changed(self.fingerprints(), fingerprints or {})
        return same and not self.outdated_scores.exists()

    def finished(
        self, experiment: Experiment, fingerprints: Mapping[str, str] | None = None
    ) -> Summary | None:
        """The summary, if the run has ended and `experiment` gives it no more to do."""
        summary = self.read_summary()
        if not (summary and summary.ended_well and self.scores_stand(experiment, fingerprints)):
            return None
        met = experiment.config.stop.met(
            env_steps=summary.env_steps,
            train_steps=summary.train_steps,
            eval_return=summary.eval_return if summary.status == "solved" else None,
            seconds=summary.wall_seconds,
            episodes=summary.episodes,
        )
        return summary if met else None

    def record(self, experiment: Experiment, fingerprints: Mapping[str, str] | None = None) -> None:
        """Stores the experiment that now runs here. Any `fingerprints` join the stored ones."""
        if not self.scores_stand(experiment, fingerprints):
            atomic.write_file(self.outdated_scores, b"")
        stored, source = self._record() or (None, None)
        previous, new = stored and stored.experiment, ExperimentRecord.of(experiment)
        record = _RunRecord(new, fingerprints={**self.fingerprints(), **(fingerprints or {})})
        private = self.protect(experiment, record.fingerprints)
        if source != self.record_file and (source or self.record_file.exists()):
            _log.warning(
                "%s was missing or damaged, and is written again.", self.show(self.record_file)
            )
            if self.record_file.exists():
                atomic.make_private(atomic.set_aside(self.record_file, "damaged"))
        on_disk = self.config.read_bytes() if self.config.exists() else None
        if on_disk != new.config.encode():
            if on_disk is not None and not (previous and on_disk == previous.config.encode()):
                names = map(self.edited_config, itertools.count(1))
                copy = next(
                    name for name in names if not name.exists() or name.read_bytes() == on_disk
                )
                atomic.write_file(copy, on_disk, private=True)
                _log.warning(
                    "%s now holds the resolved config; yours is kept as %s.",
                    self.show(self.config),
                    copy.name,
                )
            atomic.write_file(self.config, new.config.encode(), private=private)
        for path in (self.record_file, self.spare_record):
            if records.read_if_whole(path, _RunRecord) != record:
                records.write(path, record, private=private)

    def protect(self, experiment: Experiment, fingerprints: Iterable[str]) -> bool:
        """Closes what an earlier release left open. Says whether the run's records are private.

        An argument may be a password, and a small file's digest may give one away. Where there
        are neither, others may read the records, and so use the run.
        """
        atomic.make_private(self.registrations_file)
        has_files = any(name.startswith(DATA_FILE) for name in fingerprints)
        if not (experiment.config.has_kwargs or has_files):
            return False
        copies = (self.edited_config("*").name, f"damaged-*-{self.record_file.name}")
        patterns = (*copies, "sweep.json", "logs/given.toml", "logs/*.log", "logs/*.log.1")
        others = [path for pattern in patterns for path in self.root.glob(pattern)]
        others += self.replay_checkpoints.glob("*replay_*/*")
        for path in (self.config, self.record_file, self.spare_record, *others):
            atomic.make_private(path)
        return True

    def read_summary(self) -> Summary | None:
        """If it is damaged, the learner writes it again from its checkpoint."""
        return records.read_if_whole(self.summary, Summary)

    def note_server(self, address: str, instance: str) -> None:
        """Leaves word for `chorus status --root_dir`. Another run may have the port by then."""
        atomic.write_file(self._server, f"{address} {instance}\n".encode())

    def noted_server(self) -> tuple[str, str] | None:
        words = self._server.read_text().split() if self._server.exists() else []
        return (words[0], words[1]) if len(words) == 2 else None
