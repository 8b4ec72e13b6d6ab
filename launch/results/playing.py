"""Finds a stored run an environment to play in."""

import dataclasses

from common import settings
from common.assembly import datasets
from common.base.errors import UsageError
from common.config import reading
from common.config.experiment import Experiment
from common.environments import families, probe


def playable(experiment: Experiment, env_id: str | None, deadline_seconds: float) -> Experiment:
    """With an environment that is installed: its own, or `env_id` if it has none."""
    env = experiment.config.env
    if env.id:
        if env_id not in (None, env.id):
            raise UsageError(f"The run's environment is {env.id}. Leave out --env.")
        families.find(env)
        return experiment
    if not env_id:
        raise UsageError("The run learnt from a dataset alone. Name an environment with --env.")
    env = reading.read_env({"env": {**settings.to_data(env), "id": env_id}})
    found = probe.probe(env, deadline_seconds)
    datasets.check_fits(experiment.spaces, found.spaces, str(experiment.config.dataset.uri))
    if found.spaces.declared() != experiment.spaces.declared():
        raise UsageError(
            f"{found.id} has other bounds or types than the run's dataset. Import that with "
            f"--env={found.id} and train again, or play the exported policy in a loop of your own."
        )
    env = dataclasses.replace(env, id=found.id)
    return dataclasses.replace(experiment, config=dataclasses.replace(experiment.config, env=env))
