"""Finds a stored run an environment to play in."""

import dataclasses
import logging

from common import settings
from common.assembly import advice, datasets
from common.base.errors import UsageError
from common.config import reading
from common.config.experiment import Experiment
from common.environments import examination, families, probe

_log = logging.getLogger(__name__)


def playable(experiment: Experiment, env_id: str | None, deadline_seconds: float) -> Experiment:
    """With an environment that is installed: its own, or `env_id` if it has none."""
    env = experiment.config.env
    if env.id:
        if env_id not in (None, env.id):
            raise UsageError(f"The run's environment is {env.id}. Leave out --env.")
        families.find(env)
        if env.isolated is None:  # The run is from before that was looked for.
            return _adapted(experiment, probe.probe(env, deadline_seconds))
        if experiment.config.eval.fresh_envs:
            _log.warning("Each episode gets a new environment, whose wrappers' figures start anew.")
        return experiment
    if not env_id:
        raise UsageError("The run learnt from a dataset alone. Name an environment with --env.")
    env = reading.read_env({"env": {**settings.to_data(env), "id": env_id}})
    found = probe.probe(env, deadline_seconds)
    if found.spaces.mask_optional and not experiment.spaces.mask_in_info:
        found = dataclasses.replace(found, spaces=found.spaces.without_mask())
    datasets.check_fits(experiment.spaces, found.spaces, str(experiment.config.dataset.uri))
    if found.spaces.declared() != experiment.spaces.declared():
        raise UsageError(
            f"{found.id} has other bounds or types than the run's dataset. Import that with "
            f"--env={found.id} and train again, or play the exported policy in a loop of your own."
        )
    return _adapted(experiment, found)


def _adapted(experiment: Experiment, found: examination.Probe) -> Experiment:
    config = experiment.config
    config = dataclasses.replace(
        config,
        env=dataclasses.replace(config.env, id=found.id, isolated=found.disturbed),
        eval=dataclasses.replace(config.eval, fresh_envs=bool(found.running_figures)),
    )
    for each in advice.about_copies(config, found):
        _log.warning("%s", each)
    return dataclasses.replace(experiment, config=config)
