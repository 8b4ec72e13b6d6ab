"""Finds a stored run or a rule an environment to play in."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from common import settings
from common.assembly import advice, datasets, layers, resolving
from common.base.errors import UsageError
from common.config import SECTIONS, Config, env_ids, reading, toml_text
from common.config.experiment import Experiment
from common.config.sections import Env, Eval
from common.environments import factory, families, item_counts, probe
from common.environments.inspection import Inspection
from common.portable import registrations
from launch.results.stored_run import StoredRun

_log = logging.getLogger(__name__)

_FREE = ("eval.env_kwargs", "eval.max_episode_steps", "eval.endless_steps", "eval.fresh_envs")


def playable(run: StoredRun, env_id: str | None, deadline_seconds: float) -> Experiment:
    """With an environment that is installed: its own, or `env_id` if it has none."""
    experiment = run.experiment()
    env = experiment.config.env
    if not env.id:
        return _for_offline(experiment, env_id, deadline_seconds)
    if env_id not in (None, env.id):
        raise UsageError(f"The run's environment is {env.id}. Leave out --env.")
    _check_known(run, env)
    if env.isolated is None:  # The run is from before that was looked for.
        return _adapted(experiment, probe.probe(env, deadline_seconds))
    if experiment.config.eval.fresh_envs:
        _log.warning("Each episode gets a new environment, whose wrappers' figures start anew.")
    return experiment


def without_run(env_id: str, assignments: Sequence[str], deadline_seconds: float) -> Experiment:
    """For a rule, or for random play."""
    layered = layers.read(env=env_id, algorithm="random", assignments=assignments)
    return resolving.resolve(layered, {}, deadline_seconds)


def alongside(run: StoredRun, other: Experiment, deadline_seconds: float) -> Experiment:
    """A run that has no environment, in the one in which `other` is scored."""
    experiment, env = run.experiment(), factory.for_evaluation(other.config)
    config = dataclasses.replace(experiment.config, env=env, eval=other.config.eval)
    experiment = dataclasses.replace(experiment, config=config)
    return _for_offline(experiment, env.id, deadline_seconds, config.eval.fresh_envs)


def with_limit(experiment: Experiment, assignments: Sequence[str]) -> Experiment:
    """With the `eval.max_episode_steps` that the user sets, if any."""
    if not assignments:
        return experiment
    changes = reading.section_data(layers.gather(assignments=assignments), "eval")
    scoring = settings.read_section(
        Eval, "eval", {**settings.to_data(experiment.config.eval), **changes}
    )
    return dataclasses.replace(
        experiment, config=dataclasses.replace(experiment.config, eval=scoring)
    )


def for_scoring(
    run: StoredRun, env_id: str | None, assignments: Sequence[str], deadline_seconds: float
) -> Experiment:
    """In the environment of the run's own evaluations, or in one that the user changes."""
    if env_id is None and not assignments:
        return playable(run, None, deadline_seconds)
    stored = run.experiment()
    changes = layers.gather(env=env_id, assignments=assignments)
    experiment = dataclasses.replace(stored, config=_changed(stored.config, changes))
    env = experiment.config.env
    asked = "fresh_envs" in reading.section_data(changes, "eval")
    kept = env.id == stored.config.env.id and stored.config.eval.fresh_envs
    fresh = experiment.config.eval.fresh_envs if asked or kept else None
    if not stored.config.env.id:
        return _for_offline(experiment, env.id, deadline_seconds, fresh)
    if env.id == stored.config.env.id:
        _check_known(run, env)
    inspection = probe.probe(env, deadline_seconds)
    ours, theirs = stored.spaces.declared(), inspection.spaces.declared()
    try:
        ours.check_same(theirs, "the policy's")
    except UsageError as error:
        cause = str(error).rpartition(" Use the same")[0]
        raise UsageError(f"{cause} A policy can play only in the spaces that it knows.") from None
    return _adapted(experiment, inspection, fresh)


def _changed(config: Config, changes: Mapping[str, Any]) -> Config:
    """The user's `env.kwargs` win over the run's `eval.env_kwargs`.

    Another id gets neither, but a function does: it stands in for the run's own.
    """
    for section in changes:
        keys = reading.section_data(changes, section) if section in SECTIONS else [""]
        if wrong := [key for key in keys if section != "env" and f"{section}.{key}" not in _FREE]:
            raise UsageError(
                f"{'.'.join(filter(None, [section, wrong[0]]))} has no bearing on a score. --set "
                f"takes env.* here, and {', '.join(_FREE)}."
            )
    env = settings.to_data(factory.for_evaluation(config)) | {
        "isolated": config.env.isolated or settings.NONE
    }
    asked = reading.section_data(changes, "env")
    name = str(asked.get("id", env["id"]))
    if config.env.id and name != env["id"] and not name.startswith(env_ids.FUNCTION_PREFIX):
        if left_out := sorted(env["kwargs"].keys() - reading.read_env(changes).kwargs.keys()):
            _log.warning("%s does not get the run's env.kwargs: %s.", name, ", ".join(left_out))
        env |= {"kwargs": {}, "worker_index_kwarg": settings.NONE}
    elif asked.get("kwargs") == {}:
        env["kwargs"] = {}
    stored = settings.to_data(config.eval) | {"env_kwargs": {}}
    data = toml_text.merge(
        {"env": env, "eval": stored, "dataset": settings.to_data(config.dataset)}, changes
    )
    config = dataclasses.replace(
        config, env=reading.read_env(data), eval=settings.read_section(Eval, "eval", data["eval"])
    )
    return dataclasses.replace(config, env=factory.for_evaluation(config))


def _check_known(run: StoredRun, env: Env) -> None:
    """A run's folder may hold the code of its environment, which runs only if the user asks."""
    try:
        families.find(env)
    except UsageError:
        kept = run.folder.root / registrations.NAME
        if not kept.exists() and not env.id.startswith(env_ids.FUNCTION_PREFIX):
            raise
        saved = (
            f" Or pass --imports={kept}, which runs the code that the run saved." * kept.exists()
        )
        raise UsageError(
            f"The run was trained from Python, and its environment {env.id} is not known here. "
            f"Give chorus.evaluate its function, or import what registers it.{saved}"
        ) from None


def _for_offline(
    experiment: Experiment, env_id: str | None, deadline_seconds: float, fresh: bool | None = None
) -> Experiment:
    if not env_id:
        raise UsageError("The run learnt from a dataset alone. Name an environment with --env.")
    env = reading.read_env({"env": {**settings.to_data(experiment.config.env), "id": env_id}})
    inspection = probe.probe(env, deadline_seconds)
    if inspection.spaces.mask_optional and not experiment.spaces.mask_in_info:
        inspection = dataclasses.replace(inspection, spaces=inspection.spaces.without_mask())
    recorded, played = experiment.spaces.without_text(), inspection.spaces.without_text()
    uri = str(experiment.config.dataset.uri)
    datasets.check_fits(recorded, datasets.padded_alike(played, recorded), uri)
    if inspection.spaces.declared() != experiment.spaces.declared():
        raise UsageError(
            f"{inspection.id} has other bounds or types than the run's dataset. Import that with "
            f"--env={inspection.id} and train again, or play the exported policy in a loop of "
            "your own."
        )
    return _adapted(experiment, inspection, fresh)


def _adapted(
    experiment: Experiment, inspection: Inspection, fresh: bool | None = None
) -> Experiment:
    """To the `inspection`, which also decides `eval.fresh_envs` unless `fresh` does."""
    config, fresh = experiment.config, bool(inspection.running_figures) if fresh is None else fresh
    config = dataclasses.replace(
        config,
        env=dataclasses.replace(
            config.env, id=inspection.id, isolated=config.env.isolated or inspection.disturbed
        ),
        eval=dataclasses.replace(config.eval, fresh_envs=fresh),
    )
    for each in advice.about_copies(config, inspection):
        _log.warning("%s", each)
    renamed = msgspec.structs.replace(
        experiment.spaces, agents=inspection.spaces.agents, copies=inspection.spaces.copies
    )
    roomy = item_counts.with_room(renamed, config.env.max_items, [inspection.spaces])
    return dataclasses.replace(experiment, config=config, spaces=roomy)
