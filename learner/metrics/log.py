"""Writes rows of metrics to metrics.jsonl and TensorBoard."""

import json
import logging
import math
import time
from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf

from common.process.clocks import Every
from common.storage.run_folder import RunFolder
from learner.metrics.file import MetricsFile
from learner.progress import Progress

_log = logging.getLogger(__name__)

_Event, _Summary = tf.compat.v1.Event, tf.compat.v1.Summary


class MetricsLog:
    def __init__(self, folder: RunFolder, progress: Progress, copy: Path | None = None) -> None:
        """New rows are also appended to the `copy`."""
        self._copy = copy
        self._progress, self._notice = progress, Every(60.0, at_once=True)
        self._file = MetricsFile(folder, progress)
        self.first_rows = self._file.first_rows
        self.tensorboard = tf.summary.create_file_writer(str(folder.follow()))
        # At such a mark, TensorBoard forgets the earlier events from this step on. Rows can share
        # a step, so those at this one that still stand are added again.
        start = tf.compat.v1.SessionLog(status=tf.compat.v1.SessionLog.START)
        self._add_event(_Event(step=progress.train_steps, session_log=start))
        for row in self._file.last_rows:
            self._add_row(row)

    def write(self, metrics: Mapping[str, float]) -> dict[str, float]:
        """Appends a row at the run's present counters, and returns it."""
        progress = self._progress
        row = {
            "train_steps": progress.train_steps,
            "env_steps": progress.env_steps,
            "wall_seconds": round(progress.wall_seconds, 3),
        }
        for name, value in metrics.items():
            if math.isfinite(value):
                row[name] = (
                    value if isinstance(value, int) or "eval_" in name else float(f"{value:.6g}")
                )
        self._file.note(row)
        progress.note_metrics(row)
        line = json.dumps(row).encode() + b"\n"
        try:
            self._file.append(line)
            if self._copy is not None:
                with open(self._copy, "ab") as file:
                    file.write(line)
        except OSError as error:
            self._complain(error)
        self._add_row(row)
        return row

    def _add_row(self, row: Mapping[str, float]) -> None:
        values = [_Summary.Value(tag=name, simple_value=value) for name, value in row.items()]
        self._add_event(_Event(step=row["train_steps"], summary=_Summary(value=values)))

    def _add_event(self, event: tf.compat.v1.Event) -> None:
        event.wall_time = time.time()
        try:
            tf.raw_ops.ImportEvent(
                writer=self.tensorboard._resource, event=event.SerializeToString()
            )
            self.tensorboard.flush()
        except tf.errors.OpError as error:
            self._complain(error.message)

    def _complain(self, error: object) -> None:
        if self._notice.due():
            _log.warning("Could not write metrics, but training goes on: %s", error)
