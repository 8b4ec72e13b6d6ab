"""What a score depends on besides the weights, and a resume can change."""

import hashlib
import json

from common.config.experiment import Experiment
from common.process import imports


def digest(experiment: Experiment) -> str:
    """Two scores of a run can be compared only if this was the same for both."""
    env, scoring = experiment.config.env, experiment.config.eval
    code = {
        name: experiment.imports[name] for name in imports.added_or_gone({}, experiment.imports)
    }
    flags = [bool(each) for each in (env.raw, env.competitive, scoring.fresh_envs)]
    parts = [scoring.env_kwargs, scoring.max_episode_steps, flags, code]
    parts += [scoring.endless_steps] if scoring.endless_steps else []
    parts += [{"cost_limit": env.cost_limit}] if env.cost_key else []
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]
