"""What may resume in a run's folder, or start from it. A refusal writes nothing."""

from common import config, settings
from common.base.errors import ChorusError, UsageError
from common.config import migrations, reading, toml_text
from common.config.experiment import Experiment
from common.process import imports
from common.storage.run_folder import RunFolder


def check_resume(
    folder: RunFolder,
    new: Experiment,
    *,
    allow_changed_imports: bool,
    advice: str = "Put that back",
) -> None:
    """Refuses an experiment that cannot go on from what is here."""
    old = folder.stored_experiment()
    if old is None and folder.learner_checkpoints.numbers():
        old, advice = _from_config(folder, new), f"Give --config={folder.show(folder.config)}"
    if old is None:
        for path in (folder.summary, folder.metrics, folder.policies):
            # The record is written first: if it has just appeared, a peer is starting here.
            if path.exists() and not folder.record_file.exists():
                raise UsageError(
                    f"{folder.show(path)} is not from a Chorus run, and a run here would "
                    "overwrite it. Pick another --root_dir."
                )
        return
    if changes := config.fixed_changes(old.config, new.config):
        if changes[0].startswith("replay.sequences_per_item"):
            changes[0] += ", and must divide actor.num_envs and the sequences in a call"
            if new.config.replay.prioritized:
                changes[0] = "replay.prioritized needs one sequence an item, and it has more"
        raise UsageError(
            f"{folder} holds another run: {'; '.join(changes)}. "
            f"{advice} to resume it, or pick a new --root_dir."
        )
    old.spaces.check_same(new.spaces, f"that of the run in {folder}")
    edited = imports.changed(old.imports, new.imports) or imports.added_or_gone(
        old.imports, new.imports
    )
    if edited and not allow_changed_imports:
        raise UsageError(
            f"The --imports code ({', '.join(edited)}) has changed since {folder} "
            "last ran, so its experience may no longer hold. Pass --allow_changed_imports to "
            "resume all the same, or pick a new --root_dir."
        )


def check_checkpoints_kept(folder: RunFolder) -> None:
    """Refuses to start from nothing on top of a run's results."""
    series, summary = folder.learner_checkpoints, folder.read_summary()
    if series.numbers():
        if not series.has_whole():
            raise all_damaged(folder)
        return
    log = folder.log("learner")  # The first release left no other trace of a checkpoint.
    if (
        folder.checkpointed.exists()
        or (summary is not None and summary.status != "failed")
        or (folder.policies.exists() and not folder.learner_identity.exists())
        or (
            folder.policies.exists() and log.exists() and b"Checkpointed update" in log.read_bytes()
        )
    ):
        raise UsageError(
            f"{folder.show(series.parent)} holds no checkpoint, so the run would start over and "
            "overwrite its results. Put them back, or pick a new --root_dir."
        )


def all_damaged(folder: RunFolder) -> ChorusError:
    return ChorusError(
        f"Every checkpoint in {folder.show(folder.learner_checkpoints.parent)} is damaged. Restore "
        "one from a backup, or train from the beginning in a new --root_dir."
    )


def _from_config(folder: RunFolder, new: Experiment) -> Experiment:
    """The last witness of which run this is. It says nothing of the spaces or the code."""
    try:
        old = reading.from_data(migrations.of_run(toml_text.read_file(folder.config)))
    except UsageError:
        raise UsageError(
            f"{folder.show(folder.record_file)} and {folder.config.name} are both missing or "
            "damaged, so nothing tells which run this is. Restore either, or pick a new --root_dir."
        ) from None
    return Experiment(old, new.spaces, new.imports)


def check_can_seed(folder: RunFolder, new: Experiment) -> bool:
    """Refuses to be the `--init_from` of an experiment that its weights do not fit.

    It returns False if that one imitates this offline run's logs, and so needs no weights.
    """
    old = folder.stored_experiment()
    if old is None or not folder.learner_checkpoints.numbers():
        raise UsageError(f"--init_from: {folder} holds no checkpoint. Give a learner's --root_dir.")
    imitated = old.config.dataset.offline and new.config.dataset.imitation_updates
    if imitated and old.algorithm.title != new.algorithm.title:
        return False
    fields = settings.fields(new.config.algorithm).items()
    unseen = [f"algorithm.{key} " for key, field in fields if not field.metadata["in_weights"]]
    free = ("seed", "env.", "replay.", *unseen)
    changes = [c for c in config.fixed_changes(old.config, new.config) if not c.startswith(free)]
    if changes:
        raise UsageError(
            f"--init_from: {folder} has another network: {'; '.join(changes)}. Match it. "
            "A server that is started by hand takes the same --init_from to do so."
        )
    old.spaces.without_room().check_same(new.spaces.without_room(), f"that of the run in {folder}")
    return True
