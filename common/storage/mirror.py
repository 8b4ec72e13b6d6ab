"""Copies a run's folder between an object store and the local disk, where TensorFlow works.

A store has no rename. So a published folder's manifest is deleted before its files change, and
written last: a folder that has a manifest is whole. Only files that one lists are ever deleted.
"""

import itertools
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

from common.storage import atomic, records, run_folder
from common.storage.object_store import ObjectStore
from common.storage.run_folder import Identity, RunFolder

_log = logging.getLogger(__name__)


class Mirror:
    def __init__(self, folder: RunFolder, store: ObjectStore) -> None:
        self._folder, self._store = folder, store
        self._trees = [folder.learner_checkpoints.parent, folder.policies]
        self._expected = folder.root / ".identity-in-store"  # As this machine last left it.
        self._manifests: dict[str, bytes] = {}  # Of each published folder in the store.
        self._sent: dict[Path, tuple[int, int] | None] = {}  # Each file's state when last sent.

    def pull(self) -> bool:
        """Makes the local folder the run as it last stood. Says if that was on this machine.

        If so, the local copy is as new as the store's, and newer after a failed upload.
        """
        folder = self._folder
        self._manifests = self._stored_manifests(self._trees)
        identity = self._store.read(self._name(folder.learner_identity))
        expected = self._expected.read_bytes() if self._expected.exists() else None
        if identity is not None and identity == expected and self._is_intact():
            if self._config_was_edited():
                self._download_configs()
            return True
        if identity is not None or expected is not None:
            atomic.write_file(self._expected, b"")  # So that a kill from here on is noticed.
            self._clear(identity)
        self._download()
        if identity is None:
            self._expected.unlink(missing_ok=True)
        else:
            atomic.write_file(self._expected, identity)
        return False

    def pull_results(self) -> None:
        """For a reader with a folder of its own: fetches new policies, and the metrics."""
        folder = self._folder
        ended = self._store.read(self._name(folder.summary))  # First, since it is written last.
        for name, manifest in self._stored_manifests([folder.policies]).items():
            wanted = self._is_numbered(name) or name.endswith(folder.best_policy.name)
            if wanted and manifest != self._manifests.get(name):
                self._download_folder(name, manifest)
                self._manifests[name] = manifest
        for path in (folder.record_file, folder.config, folder.metrics):
            self._store.download(self._name(path), path)
        folder.summary.write_bytes(ended) if ended else folder.summary.unlink(missing_ok=True)

    def _stored_manifests(self, trees: Sequence[Path]) -> dict[str, bytes]:
        manifests = {}
        for name in [name for tree in trees for name in self._store.names(self._name(tree))]:
            parent, _, file = name.rpartition("/")
            if file == atomic.MANIFEST and (manifest := self._store.read(name)) is not None:
                manifests[parent] = manifest
        return manifests

    def _download_folder(self, name: str, manifest: bytes) -> None:
        for file in [*_listed(manifest), atomic.MANIFEST]:
            self._store.download(f"{name}/{file}", self._folder.root / name / file)

    def _is_intact(self) -> bool:
        """The local copy is in a cache, where anyone may have tidied up."""
        folder, series = self._folder, self._folder.learner_checkpoints
        stored = [folder.root / name for name in self._manifests]
        needed = [path for path in stored if not self._is_numbered(self._name(path))]
        if checkpoints := sorted(filter(series.holds, stored)):
            newest = series.newest_whole(read_only=True)
            if newest is None or newest < checkpoints[-1]:
                return False
            needed += [folder.metrics, folder.record_file]
        return all(path.exists() for path in [folder.learner_identity, *needed])

    def _config_was_edited(self) -> bool:
        config = self._store.read(self._name(self._folder.config))
        record = self._store.read(self._name(self._folder.record_file))
        return record is not None and config != run_folder.recorded_config(record, self._store.uri)

    def _clear(self, identity: bytes | None) -> None:
        folder = self._folder
        source = folder.show(folder.learner_identity)
        there = records.decode(identity, Identity, source) if identity else None
        here = records.read_if_whole(folder.learner_identity, Identity)
        if here is not None and (there is None or there.run_id != here.run_id):
            shutil.rmtree(folder.replay_checkpoints, ignore_errors=True)  # Its run was deleted.
        for tree in self._trees:
            shutil.rmtree(tree, ignore_errors=True)
        for path in [*self._records(), *self._growing(), folder.summary, folder.spare_record]:
            path.unlink(missing_ok=True)

    def _download(self) -> None:
        folder = self._folder
        if self._manifests:
            _log.info("Fetching the run from %s.", self._store.uri)
        for name, manifest in self._manifests.items():
            self._download_folder(name, manifest)
        growing = [folder.metrics, folder.dropped_metrics, folder.log("learner")]
        for path in [folder.summary, folder.checkpointed, *growing, *self._records()]:
            if self._store.download(self._name(path), path):
                self._sent[path] = _state(path)
        self._download_configs()

    def _download_configs(self) -> None:
        """The user may have edited the store's, and then the run keeps their text."""
        edited = map(self._folder.edited_config, itertools.count(1))
        for path in itertools.chain([self._folder.config], edited):
            if not self._store.download(self._name(path), path):
                return
            self._sent[path] = _state(path)

    def push_records(self) -> None:
        """Sends what says which run this is, and which start of it."""
        if not self._folder.summary.exists():
            self._push_file(self._folder.summary)
        for path in self._records():
            self._push_file(path)

    def push(self, *, everything: bool = False) -> None:
        """Sends what has changed, in an order that leaves a run to resume at every moment."""
        folder = self._folder
        ended = folder.summary.exists()
        # Listed before the metrics are read, so that no checkpoint is ahead of them.
        local = self._published()
        changed = [name for name in local if local[name] != self._manifests.get(name)]
        if not (everything or changed):
            return
        self.push_records()
        # A store cannot append, so the files that grow go only along with a checkpoint.
        checkpoints = self._name(folder.learner_checkpoints.parent)
        if everything or any(name.startswith(checkpoints) for name in changed):
            for path in self._growing():
                self._push_file(path)
        # Old checkpoints go only once a new one is whole; it may have been pruned meanwhile.
        if all([self._push_folder(name) for name in changed]):  # noqa: C419
            if any(name.startswith(checkpoints) for name in self._manifests):
                self._push_file(folder.checkpointed)
            for name in self._manifests.keys() - local.keys():
                self._delete_folder(name)
        if ended and everything:
            self._push_file(folder.summary)

    def _published(self) -> dict[str, bytes]:
        """Each local folder's manifest, checkpoints first."""
        folder, manifests = self._folder, {}
        series = (folder.learner_checkpoints, folder.policy_checkpoints)
        numbered = [each.path(number) for each in series for number in each.numbers()]
        for path in [*numbered, *folder.policies.glob("*policy")]:
            try:
                manifests[self._name(path)] = (path / atomic.MANIFEST).read_bytes()
            except FileNotFoundError:
                continue
        return manifests

    def _push_folder(self, name: str) -> bool:
        try:
            manifest, contents = atomic.read_whole(self._folder.root / name)
        except atomic.Damaged:  # It is being replaced, and the next round finds the new one.
            return False
        stale = set(_listed(self._manifests.get(name, b""))) - contents.keys()
        self._manifests.pop(name, None)
        for file in [atomic.MANIFEST, *stale]:
            self._store.delete(f"{name}/{file}")
        for file, content in [*contents.items(), (atomic.MANIFEST, manifest)]:
            self._store.write(f"{name}/{file}", content)
        self._manifests[name] = manifest
        return True

    def _delete_folder(self, name: str) -> None:
        if self._is_numbered(name):  # Any other was put there by the user.
            for file in [atomic.MANIFEST, *_listed(self._manifests[name])]:
                self._store.delete(f"{name}/{file}")
        del self._manifests[name]

    def _is_numbered(self, name: str) -> bool:
        path, folder = self._folder.root / name, self._folder
        return folder.learner_checkpoints.holds(path) or folder.policy_checkpoints.holds(path)

    def _push_file(self, path: Path) -> None:
        state = _state(path)
        if path in self._sent and state == self._sent[path]:
            return
        if state is not None:
            self._store.write(self._name(path), content := path.read_bytes())
            if path == self._folder.learner_identity:
                atomic.write_file(self._expected, content)
        elif path == self._folder.summary:
            self._store.delete(self._name(path))
        self._sent[path] = state

    def _records(self) -> list[Path]:
        folder = self._folder
        edited = folder.root.glob(folder.edited_config("*").name)
        return [*edited, folder.config, folder.record_file, folder.learner_identity]

    def _growing(self) -> list[Path]:
        folder = self._folder
        events = folder.root.glob("events.out.tfevents.*")
        return [folder.dropped_metrics, folder.metrics, folder.log("learner"), *events]

    def _name(self, path: Path) -> str:
        return str(path.relative_to(self._folder.root))


def _listed(manifest: bytes) -> list[str]:
    try:
        return list(atomic.decode_manifest(manifest, "A manifest in the store").files)
    except atomic.Damaged:
        return []


def _state(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_size, status.st_mtime_ns
