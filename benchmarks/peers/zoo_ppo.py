"""PPO in Stable-Baselines3, with the settings that the RL Baselines3 Zoo has for each body."""

from typing import Any

import stable_baselines3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks.peers.job import Job, Judge, serve

_ENDLESS = 10**9
_NAMES = "batch_size gamma learning_rate ent_coef clip_range n_epochs gae_lambda max_grad_norm"
_TUNED = {
    "HalfCheetah-v5": ((64, 0.98, 2.0633e-5, 0.000401762, 0.1, 20, 0.92, 0.8), 0.58096),
    "Hopper-v5": ((32, 0.999, 9.80828e-5, 0.00229519, 0.2, 5, 0.99, 0.7), 0.835671),
    "Walker2d-v5": ((32, 0.99, 5.05041e-5, 0.000585045, 0.1, 20, 0.95, 1.0), 0.871923),
}
_WIDE = {"log_std_init": -2, "ortho_init": False, "activation_fn": torch.nn.ReLU}


def _settings(env: str) -> dict[str, Any]:
    """For Ant the Zoo keeps the library's defaults."""
    if env not in _TUNED:
        return {}
    values, value_weight = _TUNED[env]
    network = {} if env == "Walker2d-v5" else _WIDE | {"net_arch": [256, 256]}
    named = dict(zip(_NAMES.split(), values, strict=True))
    return named | {"n_steps": 512, "vf_coef": value_weight, "policy_kwargs": network}


def work(job: Job) -> dict[str, Any]:
    torch.set_num_threads(1)
    env, seed = job.config["env"]["id"], job.config["seed"]
    settings = _settings(env)
    envs = VecNormalize(make_vec_env(env, 1, seed), gamma=settings.get("gamma", 0.99))
    model = stable_baselines3.PPO("MlpPolicy", envs, seed=seed, device="cpu", **settings)
    judge = Judge(job, lambda seen: model.predict(envs.normalize_obs(seen), deterministic=True)[0])
    model.learn(_ENDLESS, lambda *_: not judge.done(model.num_timesteps, model._n_updates))
    return judge.answer


if __name__ == "__main__":
    serve(work)
