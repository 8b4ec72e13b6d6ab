"""Saves and restores the experience table, and nothing else.

Reverb's checkpointer deletes whatever else is in its folder, and a restore silently brings back
every table with its old contents, capacity and limiter. So it only ever sees a scratch folder:
what it writes there is moved out, and what it reads there is rewritten first.
"""

import collections
import dataclasses
import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import reverb
import tensorflow as tf
from reverb.cc import schema_pb2
from reverb.cc.checkpointing import checkpoint_pb2

from common import config as configs
from common import flows
from common.base.errors import ChorusError, UsageError
from common.config.experiment import Experiment
from common.config.stored import ExperimentRecord
from common.flows.flow import NO_FILL
from common.flows.parts import retraction
from common.process import imports
from common.storage import atomic, records
from common.storage.followed import Followed
from common.storage.run_folder import OWNER
from common.wire import tables

_log = logging.getLogger(__name__)

_TABLES, _ITEMS, _CHUNKS = "tables.tfrecord", "items.tfrecord", "chunks.tfrecord"


class _Owner(msgspec.Struct):
    run_id: str
    experiment: ExperimentRecord
    format: int = records.FORMAT
    goals_checked: bool = False  # Its relabelled items can be retracted.


@dataclasses.dataclass(frozen=True)
class Restored:
    run_id: str = ""
    items: int = 0


class ReplayCheckpoints:
    def __init__(self, folder: Path, scratch: Path, experiment: Experiment) -> None:
        self._followed = Followed(folder), Followed(scratch)
        self.experiment = experiment  # A restore may change how it stores frames.
        # Reverb reads its folder's name as a glob, and finds nothing under a name like `run[1]`.
        self.checkpointer = reverb.checkpointers.DefaultCheckpointer(str(self._followed[1].alias))

    @property
    def _series(self) -> atomic.Series:
        return atomic.Series(self._followed[0].path, "replay_")

    @property
    def _scratch(self) -> Path:
        return self._followed[1].path

    def stage_newest(self, *, allow_changed_imports: bool = False) -> Restored:
        """Lays out the newest whole checkpoint, under today's settings, for Reverb to load."""
        for number in self._series.numbers():  # An earlier release left them open.
            atomic.make_private(self._series.path(number))
        source = self._series.newest_whole()
        if source is None:
            if self._series.numbers():
                _log.warning("No replay checkpoint is whole, so replay starts empty.")
            return Restored()
        owner = records.read(source / OWNER, _Owner)
        assert owner is not None
        config, old = self.experiment.config, owner.experiment.read(str(source))
        self._check_owner(old, source, allow_changed_imports)
        self._keep_layout(old)
        _log.info("Restoring replay from %s.", source)
        staged = self._scratch / "restored"
        staged.mkdir()
        items = collections.deque(
            (
                record
                for record in _read(source / _ITEMS)
                if schema_pb2.PrioritizedItem.FromString(record).table == tables.EXPERIENCE
            ),
            maxlen=config.capacity_items,  # Oldest first, so the newest stay.
        )
        relabels = owner.goals_checked and config.replay.hindsight_goals
        if old.config.replay.hindsight_goals and not relabels:
            items = collections.deque(retraction.real_items(items))
        _write(staged / _ITEMS, items)
        _write(staged / _TABLES, [self._updated_table(source, len(items)).SerializeToString()])
        try:
            os.link(source / _CHUNKS, staged / _CHUNKS)
        except OSError:
            shutil.copyfile(source / _CHUNKS, staged / _CHUNKS)
        (staged / "DONE").touch()
        return Restored(owner.run_id, len(items))

    def _check_owner(self, old: Experiment, source: Path, allow_changed_imports: bool) -> None:
        new = self.experiment
        changes = configs.fixed_changes(old.config, new.config)
        if not allow_changed_imports:
            edited = imports.changed(old.imports, new.imports)
            changes += [f"{name} has been edited (see --allow_changed_imports)" for name in edited]
        if changes:
            raise UsageError(
                f"{source} holds the replay of another run: {'; '.join(changes)}. "
                f"Move {source.parent} away to start with an empty replay."
            )
        old.spaces.check_same(new.spaces, f"that of the replay in {source}")

    def _keep_layout(self, old: Experiment) -> None:
        if old.stored_stack != self.experiment.stored_stack:
            self.experiment = self.experiment.with_frames_of(old)
            once = old.stored_stack is not None
            _log.warning("Restored replay keeps its layout: replay.frames_once=%s.", once)

    def _updated_table(self, source: Path, size: int) -> checkpoint_pb2.PriorityTableCheckpoint:
        stored = map(checkpoint_pb2.PriorityTableCheckpoint.FromString, _read(source / _TABLES))
        table = next(each for each in stored if each.table_name == tables.EXPERIENCE)
        flow = flows.of(self.experiment)
        table.max_size = self.experiment.config.capacity_items
        table.sampler.ParseFromString(_serialized(flow.sampler()))
        new = flow.rate_limiter(NO_FILL)
        # The counters start level, or a new ratio would stall one side to make up for the past.
        level = new._samples_per_insert * max(0, size - new._min_size_to_sample)
        table.rate_limiter.CopyFrom(
            checkpoint_pb2.RateLimiterCheckpoint(
                samples_per_insert=new._samples_per_insert,
                min_size_to_sample=new._min_size_to_sample,
                min_diff=new._min_diff,
                max_diff=new._max_diff,
                insert_count=size,
                sample_count=int(level),
            )
        )
        return table

    def clear_scratch(self) -> None:
        for entry in self._scratch.iterdir():
            shutil.rmtree(entry)

    def save(self, client: reverb.Client, run_id: str) -> bool:
        """Writes a checkpoint while traffic goes on. On a full disk, the older ones stay."""
        try:
            written = Path(client.checkpoint())
            destination = self._series.next_path()  # Only now: the folder may have moved meanwhile.
            # The chunks hold the config too, and so the environment's arguments.
            with atomic.publishing(destination, private=True) as staging:
                for name in (_TABLES, _ITEMS, _CHUNKS):
                    (written / name).rename(staging / name)
                owner = _Owner(run_id, ExperimentRecord.of(self.experiment), goals_checked=True)
                records.write(staging / OWNER, owner)
            self._series.prune(self.experiment.config.checkpoint.keep)
        except (OSError, RuntimeError, IndexError) as error:  # Reverb's word for a full disk.
            _log.warning("Could not checkpoint replay, so the last good one stands: %s", error)
            return False
        finally:
            self.clear_scratch()
        _log.info("Checkpointed replay to %s.", destination)
        return True


def _serialized(sampler: Any) -> bytes:
    """Reverb gives a selector's options only through a table that has it."""
    limiter = reverb.rate_limiters.MinSize(1)
    table = reverb.Table("options", sampler, reverb.selectors.Fifo(), 1, limiter)
    return table.info.sampler_options.SerializeToString()


def _read(path: Path) -> Iterator[bytes]:
    return tf.compat.v1.io.tf_record_iterator(str(path), "ZLIB")


def _write(path: Path, records: Iterable[bytes]) -> None:
    options = tf.io.TFRecordOptions("ZLIB", compression_level=0)
    try:
        with tf.io.TFRecordWriter(str(path), options) as writer:
            for record in records:
                writer.write(record)
    except tf.errors.OpError as error:
        raise ChorusError(f"Restoring replay needs a little free disk: {error.message}.") from None
