"""A run's folder, read from outside: its experiment, and the weights of each of its policies."""

import contextlib
import dataclasses
import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from common.base.errors import ChorusError, UsageError
from common.config.experiment import Experiment
from common.storage import atomic, run_folder
from common.storage.mirror import Mirror
from common.storage.object_store import ObjectStore
from common.storage.run_folder import RunFolder
from common.wire.weights import Weights

_READ_ATTEMPTS = 5


@dataclasses.dataclass(frozen=True)
class Chosen:
    label: str  # best, latest or the train step.
    weights: Weights


class StoredRun:
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self._mirror = Mirror(folder, ObjectStore(folder.uri)) if folder.uri else None
        self._experiment: Experiment | None = None
        self._variables: tuple | None = None

    def refresh(self) -> None:
        """Catches up with a run on an object store."""
        try:
            if self._mirror is not None:
                self._mirror.pull_results()
        except OSError as error:
            raise ChorusError(f"Cannot read {self.folder}: {error}.") from None

    def experiment(self) -> Experiment:
        self._experiment = self._experiment or self.folder.stored_experiment()
        if self._experiment is None:
            raise UsageError(f"{self.folder} holds no run. Give the --root_dir of its learner.")
        return self._experiment

    def choose(self, policy: str | None) -> Chosen:
        """`best`, `latest` or a train step. By default the best, if any was ever scored."""
        config = self.experiment().config
        folder, numbers = self.folder, self.folder.policy_checkpoints.numbers()
        limited = config.env.cost_key and config.eval.episodes
        usual = "best" if folder.best_policy.exists() or limited else "latest"
        label = (policy or usual).strip().lower()
        if label not in ("best", "latest") and not label.isdecimal():
            raise UsageError(f"--policy must be best, latest or a train step, not {policy!r}.")
        if not numbers:
            raise UsageError(f"{folder} holds no policy yet. Give the --root_dir of the learner.")
        if label == "best" and not folder.best_policy.exists():
            what = "kept env.cost_limit" if limited else "been scored"
            raise UsageError(f"No policy in {folder} has {what}. Give --policy=latest.")
        if label.isdecimal() and int(label) not in numbers:
            former = self._former_best()
            if int(label) in former:
                return Chosen(label, former[int(label)])
            kept = ", ".join(map(str, sorted([*former, *numbers])))
            raise UsageError(f"{folder} has no policy of step {label}. It keeps: {kept}.")
        for attempt in range(1, _READ_ATTEMPTS + 1):  # A live run may be replacing it.
            try:
                if label == "best":
                    return Chosen(label, _scored(folder.best_policy))
                newest = folder.policy_checkpoints.numbers()[-1]
                return Chosen(label, self.checkpoint(newest if label == "latest" else int(label)))
            except atomic.Damaged as error:
                damage = error
                time.sleep(0.05 * attempt)
        raise ChorusError(f"The {label} policy in {folder} is damaged: {damage}. Pick another.")

    def _former_best(self) -> dict[int, Weights]:
        """Those that were the best before the scoring changed, by their train steps."""
        policies = []
        for path in self.folder.policies.glob(self.folder.former_best("*").name):
            with contextlib.suppress(atomic.Damaged):
                policies.append(_scored(path))
        return {weights.train_step: weights for weights in policies}

    def checkpoint(self, step: int) -> Weights:
        return self.decode(atomic.read_whole(self.folder.policy_checkpoints.path(step))[1])

    def decode(self, files: dict[str, bytes]) -> Weights:
        """The weights in a policy checkpoint's files."""
        import tensorflow as tf

        if self._variables is None:
            policies = self.experiment().make_policies()
            self._variables = (list(policies.variables), tf.Variable(0, dtype=tf.int64))
        variables, step = self._variables
        with tempfile.TemporaryDirectory(prefix="chorus-") as scratch:
            for name, content in files.items():
                Path(scratch, Path(name).name).write_bytes(content)
            stored = tf.train.Checkpoint(model_variables=variables, train_step=step)
            stored.read(f"{scratch}/variables").expect_partial().assert_existing_objects_matched()
        return Weights([each.numpy() for each in variables], int(step))


def _scored(policy: Path) -> Weights:
    return Weights.from_npz(atomic.read_whole(policy)[1][run_folder.WEIGHTS])


def previous_step(files: dict[str, bytes]) -> int | None:
    """The policy checkpoint that was published before the one with these files."""
    return json.loads(files.get(run_folder.PREVIOUS, b"null"))


@contextlib.contextmanager
def opened(folder: RunFolder) -> Iterator[StoredRun]:
    with folder.read_only() as copy:
        run = StoredRun(copy)
        run.refresh()
        yield run
