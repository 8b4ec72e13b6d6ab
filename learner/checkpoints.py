"""The learner's checkpoints: every variable, the counters, and the best weights."""

import dataclasses
import logging
import uuid
from collections.abc import Mapping

import msgspec
import numpy as np

from common.storage import atomic, folder_checks, records
from common.storage.run_folder import Identity, RunFolder
from common.wire.weights import Weights
from learner.progress import Progress

_log = logging.getLogger(__name__)

_PROGRESS, _VARIABLES, _BEST = "progress.json", "variables.npz", "best_weights.npz"


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    progress: Progress
    variables: Mapping[str, np.ndarray]
    best_weights: Weights | None


def next_identity(folder: RunFolder) -> Identity:
    """Counts this start, and gives a new folder its run's id."""
    last = folder.identity()
    identity = Identity(last.run_id, last.starts + 1) if last else Identity(uuid.uuid4().hex, 0)
    records.write(folder.learner_identity, identity)
    if folder.learner_checkpoints.numbers():
        records.write(folder.checkpointed, identity)
    return identity


def save(folder: RunFolder, checkpoint: Checkpoint, keep: int) -> None:
    destination = folder.learner_checkpoints.next_path()
    with atomic.publishing(destination) as staging:
        np.savez(staging / _VARIABLES, **checkpoint.variables)
        if checkpoint.best_weights is not None:
            (staging / _BEST).write_bytes(checkpoint.best_weights.to_npz())
        (staging / _PROGRESS).write_bytes(msgspec.json.encode(checkpoint.progress))
    if not folder.checkpointed.exists() and (identity := folder.identity()):
        records.write(folder.checkpointed, identity)
    folder.learner_checkpoints.prune(keep)
    _log.info(
        "Checkpointed update %d to %s.", checkpoint.progress.train_steps, folder.show(destination)
    )


def load(folder: RunFolder, *, read_only: bool = False) -> Checkpoint | None:
    """The newest whole checkpoint, or None if there never was one."""
    series = folder.learner_checkpoints
    source = series.newest_whole(read_only=read_only)
    if source is None:
        if series.numbers():
            raise folder_checks.all_damaged(folder)
        return None
    progress = records.read(source / _PROGRESS, Progress)
    assert progress is not None
    best = Weights.from_npz((source / _BEST).read_bytes()) if progress.best is not None else None
    with np.load(source / _VARIABLES) as arrays:
        return Checkpoint(progress, dict(arrays), best)
