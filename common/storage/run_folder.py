"""A run's folder: where things are in it, and what may resume in it."""

import contextlib
import hashlib
import itertools
import logging
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec

from common import config, settings
from common.base.errors import ChorusError, UsageError
from common.config.experiment import Experiment
from common.config.sections import Stop
from common.config.stored import ExperimentRecord
from common.process import imports
from common.storage import atomic, records

_log = logging.getLogger(__name__)

Outcome = Literal["solved", "finished", "stopped", "failed"]

# Beside TensorFlow's files: the first two in best_policy, the last in a policy checkpoint.
EVALUATION, WEIGHTS, PREVIOUS = "evaluation.json", "weights.npz", "previous.json"


class _RunRecord(msgspec.Struct):
    experiment: ExperimentRecord
    format: int = records.FORMAT


class Identity(msgspec.Struct):
    """Which run a learner's folder belongs to."""

    run_id: str
    starts: int  # Of learners before this one.
    format: int = records.FORMAT


class Summary(msgspec.Struct, kw_only=True):
    """summary.json: how the run stood when its learner last left."""

    format: int = records.FORMAT
    status: Outcome
    reason: str  # The stop condition that was met, the signal, or the error.
    env_steps: int
    train_steps: int
    eval_return: float | None  # The best evaluation: that of best_policy.
    last_eval_return: float | None
    wall_seconds: float
    episodes: int = 0  # Those collected.

    @property
    def ended_well(self) -> bool:
        return self.status in ("solved", "finished")


def recorded_config(raw: bytes, source: object) -> bytes:
    """The config.toml that was written along with this run.json."""
    return records.decode(raw, _RunRecord, source).experiment.config.encode()


class RunFolder:
    def __init__(self, root: Path, uri: str | None = None) -> None:
        """With a `uri`, the run lives on an object store, and `root` is its local copy."""
        self.root, self.uri = root, uri
        self.config = root / "config.toml"
        self.summary = root / "summary.json"
        self.metrics = root / "metrics.jsonl"
        self.policies = root / "policies"
        self.best_policy = self.policies / "best_policy"
        self.policy_checkpoints = atomic.Series(self.policies / "checkpoints", "policy_checkpoint_")
        self.learner_checkpoints = atomic.Series(root / "checkpoints" / "learner", "learner_")
        self.learner_identity = self.learner_checkpoints.parent / "identity.json"
        self.replay_checkpoints = root / "checkpoints" / "replay"
        self.undelivered_episodes = root / "undelivered_episodes"
        self.record_file = root / "run.json"
        self._server = root / "server_address"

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

    def log(self, name: str) -> Path:
        return self.root / "logs" / f"{name}.log"

    def episode_log(self, task: int) -> Path:
        return self.root / "logs" / f"episodes-{task}.jsonl"

    def stored_experiment(self) -> Experiment | None:
        record = records.read(self.record_file, _RunRecord)
        return record.experiment.read(str(self.record_file)) if record else None

    def check_resume(
        self, new: Experiment, *, allow_changed_imports: bool, advice: str = "Put that back"
    ) -> None:
        """Refuses an experiment that cannot go on from what is here. Writes nothing."""
        old = self.stored_experiment()
        if old is None:
            ours = self.learner_checkpoints.numbers()
            for path in (self.summary, self.metrics, self.policies):
                # The record is written first: if it has just appeared, a peer is starting here.
                if path.exists() and not ours and not self.record_file.exists():
                    raise UsageError(
                        f"{self.show(path)} is not from a Chorus run, and a run here would "
                        "overwrite it. Pick another --root_dir."
                    )
            return
        if changes := config.fixed_changes(old.config, new.config):
            if changes[0].startswith("replay.sequences_per_item"):
                changes[0] += ", and must divide actor.num_envs and the sequences in a call"
                if new.config.replay.prioritized:
                    changes[0] = "replay.prioritized needs one sequence an item, and it has more"
            raise UsageError(
                f"{self} holds another run: {'; '.join(changes)}. "
                f"{advice} to resume it, or pick a new --root_dir."
            )
        old.spaces.check_same(new.spaces, f"that of the run in {self}")
        edited = imports.changed(old.imports, new.imports) or sorted(
            old.imports.keys() ^ new.imports
        )
        if edited and not allow_changed_imports:
            raise UsageError(
                f"The --imports code ({', '.join(edited)}) has changed since {self} "
                "last ran, so its experience may no longer hold. Pass --allow_changed_imports to "
                "resume all the same, or pick a new --root_dir."
            )

    def check_checkpoints_kept(self) -> None:
        """Refuses to start from nothing on top of a run's results."""
        summary = self.read_summary()
        had_one = summary is not None and summary.status != "failed"
        orphaned = self.policies.exists() and not self.learner_identity.exists()
        if (had_one or orphaned) and not self.learner_checkpoints.numbers():
            raise UsageError(
                f"{self.show(self.learner_checkpoints.parent)} holds no checkpoint, so the run "
                "would start over and overwrite its results. Put them back, or pick a new "
                "--root_dir."
            )

    def check_can_seed(self, new: Experiment) -> None:
        """Refuses to be the `--init_from` of an experiment that its weights do not fit."""
        old = self.stored_experiment()
        if old is None or not self.learner_checkpoints.numbers():
            raise UsageError(
                f"--init_from: {self} holds no checkpoint. Give a learner's --root_dir."
            )
        own = settings.fields(new.config.algorithm).items()
        unseen = [f"algorithm.{key} " for key, field in own if not field.metadata["in_weights"]]
        free = ("seed", "env.", "replay.", *unseen)
        changes = [
            c for c in config.fixed_changes(old.config, new.config) if not c.startswith(free)
        ]
        if changes:
            raise UsageError(
                f"--init_from: {self} has another network: {'; '.join(changes)}. Match it. "
                "A server that is started by hand takes the same --init_from to do so."
            )
        old.spaces.check_same(new.spaces, f"that of the run in {self}")

    @contextlib.contextmanager
    def read_only(self) -> Iterator["RunFolder"]:
        """Itself, or for an object store an empty copy apart from the one that a learner uses."""
        if self.uri is None:
            yield self
            return
        with tempfile.TemporaryDirectory(prefix="chorus-") as scratch:
            yield RunFolder(Path(scratch), self.uri)

    def finished(self, stop: Stop) -> Summary | None:
        """The summary, if the run has ended and `stop` gives it no more to do."""
        summary = self.read_summary()
        if summary is None or not summary.ended_well:
            return None
        met = stop.met(
            env_steps=summary.env_steps,
            train_steps=summary.train_steps,
            eval_return=summary.eval_return,
            seconds=summary.wall_seconds,
            episodes=summary.episodes,
        )
        return summary if met else None

    def record(self, experiment: Experiment) -> None:
        """Stores the experiment that now runs here."""
        previous, new = records.read(self.record_file, _RunRecord), ExperimentRecord.of(experiment)
        on_disk = self.config.read_bytes() if self.config.exists() else None
        if on_disk != new.config.encode():
            if on_disk is not None and not (
                previous and on_disk == previous.experiment.config.encode()
            ):
                names = map(self.edited_config, itertools.count(1))
                copy = next(
                    name for name in names if not name.exists() or name.read_bytes() == on_disk
                )
                atomic.write_file(copy, on_disk)
                _log.warning(
                    "%s now holds the resolved config; yours is kept as %s.",
                    self.show(self.config),
                    copy.name,
                )
            atomic.write_file(self.config, new.config.encode())
        if previous is None or previous.experiment != new:
            records.write(self.record_file, _RunRecord(new))

    def read_summary(self) -> Summary | None:
        try:
            return records.read(self.summary, Summary)
        except UsageError:
            raise
        except ChorusError:
            return None  # The learner writes it again from its checkpoint.

    def note_server(self, address: str, instance: str) -> None:
        """Leaves word for `chorus status --root_dir`. Another run may have the port by then."""
        atomic.write_file(self._server, f"{address} {instance}\n".encode())

    def noted_server(self) -> tuple[str, str] | None:
        words = self._server.read_text().split() if self._server.exists() else []
        return (words[0], words[1]) if len(words) == 2 else None
