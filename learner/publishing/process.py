"""The process `chorus-publisher`: it takes jobs from a pipe, and writes the run's policies."""

import dataclasses
import os
from multiprocessing.connection import Connection as Pipe
from typing import TYPE_CHECKING

import msgspec

from common.process import runtime, signals
from common.storage import atomic
from common.storage.run_folder import EVALUATION, WEIGHTS, RunFolder
from common.wire.messages import Evaluation
from common.wire.weights import Weights

if TYPE_CHECKING:
    from learner.publishing.saved_models import SavedModels

_NICENESS = 3  # Behind the learner, but not starved when the machine is busy.


@dataclasses.dataclass(frozen=True)
class Latest:
    weights: Weights
    env_steps: int
    keep: int


@dataclasses.dataclass(frozen=True)
class Best:
    weights: Weights
    evaluation: Evaluation


def published_best(folder: RunFolder) -> tuple[Evaluation, Weights] | None:
    """What best_policy holds, which may be newer than the learner's checkpoint."""
    try:
        atomic.verify(folder.best_policy)
    except atomic.Damaged:
        return None
    evaluation: Evaluation = msgspec.json.decode(
        (folder.best_policy / EVALUATION).read_bytes(), type=Evaluation
    )
    return evaluation, Weights.from_npz((folder.best_policy / WEIGHTS).read_bytes())


def serve(pipe: Pipe, folder: RunFolder) -> None:
    signals.ignore()  # The learner has last jobs for it, and then ends it.
    os.nice(_NICENESS)
    runtime.load()
    import tensorflow as tf

    from learner.publishing.saved_models import SavedModels

    runtime.use_cpu(threads=1)
    experiment, resumed_at = pipe.recv()
    folder.follow()
    series = folder.policy_checkpoints
    atomic.clear_staging(folder.policies)
    atomic.clear_staging(series.parent)
    for number in series.numbers():
        if number > resumed_at:  # From training that was lost; they would outrank the new ones.
            atomic.set_aside(series.path(number), "dropped")
    with runtime.paused_gc():
        models = SavedModels(experiment)
    pipe.send("")
    while True:
        job = pipe.recv()
        try:
            _publish(job, models, folder)
        except (OSError, tf.errors.OpError) as error:
            pipe.send(str(error))
        else:
            pipe.send("")


def _publish(job: Latest | Best, models: "SavedModels", folder: RunFolder) -> None:
    if isinstance(job, Best):
        models.load(job.weights, job.evaluation.env_steps)
        score = {EVALUATION: msgspec.json.encode(job.evaluation), WEIGHTS: job.weights.to_npz()}
        models.write_model("greedy_policy", folder.best_policy, score)
        return
    models.load(job.weights, job.env_steps)
    for name in models.names:
        models.write_model(name, folder.policies / name)
    series, step = folder.policy_checkpoints, job.weights.train_step
    before = max((number for number in series.numbers() if number < step), default=None)
    models.write_checkpoint(series.path(step), before)
    series.prune(job.keep)
