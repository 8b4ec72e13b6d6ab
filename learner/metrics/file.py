"""metrics.jsonl on the disk: whole rows only, through resumes, full disks and deletion."""

import logging
import os
import shutil

from common.storage import metric_rows
from common.storage.run_folder import RunFolder
from learner.progress import Progress

_log = logging.getLogger(__name__)


class MetricsFile:
    def __init__(self, folder: RunFolder, progress: Progress) -> None:
        """Sets aside the rows from after the checkpoint, which a resume is about to live again."""
        self._folder, self._progress = folder, progress
        self._file = open(folder.metrics, "a+b", buffering=0)  # noqa: SIM115
        self.last_rows: list[dict[str, float]] = []  # Those at the checkpoint's update.
        self.first_rows: dict[str, dict[str, float]] = {}  # The run's first with each metric.
        end = 0
        with open(folder.metrics, "rb") as lines:
            for line in lines:
                rows = list(metric_rows.parse([line]))
                later = any(row["train_steps"] > progress.train_steps for row in rows)
                if later or end + len(line) > progress.metrics_bytes or not line.endswith(b"\n"):
                    break
                end += len(line)
                for row in rows:
                    self.note(row)
                self.last_rows += [r for r in rows if r["train_steps"] == progress.train_steps]
            lines.seek(end)
            if dropped := lines.read():
                with open(folder.dropped_metrics, "ab") as aside:
                    aside.write(dropped.removesuffix(b"\n") + b"\n")
        if end < progress.metrics_bytes:
            _log.warning("%s lacks some of its earlier rows.", folder.show(folder.metrics))
        progress.metrics_bytes = self._file.truncate(end)

    def note(self, row: dict[str, float]) -> None:
        self.first_rows.update(dict.fromkeys(row.keys() - self.first_rows.keys(), row))

    def append(self, line: bytes) -> None:
        self._reopen_if_gone()
        size = self._file.seek(0, os.SEEK_END)
        if size and os.pread(self._file.fileno(), 1, size - 1) != b"\n":  # Someone has cut it.
            line = b"\n" + line
        if self._file.write(line) < len(line):
            self._file.truncate(size)
            raise OSError("the disk is full")
        self._progress.metrics_bytes = size + len(line)

    def _reopen_if_gone(self) -> None:
        path, old = self._folder.metrics, self._file
        if path.exists() and os.path.samestat(path.stat(), os.fstat(old.fileno())):
            return
        removed = not path.exists()
        self._file = open(path, "a+b", buffering=0)  # noqa: SIM115
        with old:
            if removed:
                _log.warning("%s was removed, and is written again.", self._folder.show(path))
                old.seek(0)
                shutil.copyfileobj(old, self._file)
