"""Stable-Baselines3's PPO on a vector environment, with Chorus's network, batch and rollouts."""

from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from benchmarks import applied_envs  # noqa: F401
from benchmarks.peers.job import Job, Judge, Meter, serve

_FINAL_RATE = 0.1


class Batched(VecEnv):
    """A Gymnasium vector environment that resets in the same step. Only endings cost a loop."""

    def __init__(self, envs: Any, seed: int) -> None:
        self._envs, self._infos = envs, [{} for _ in range(envs.num_envs)]
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)
        envs.reset(seed=seed)

    def reset(self) -> np.ndarray:
        return self._envs.reset()[0]

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple:
        observation, reward, terminated, truncated, info = self._envs.step(self._actions)
        ended, infos = terminated | truncated, self._infos.copy()
        for index in np.flatnonzero(ended):
            last, cut = info["final_obs"][index], not terminated[index]
            infos[index] = {"terminal_observation": last, "TimeLimit.truncated": cut}
        return observation, reward, ended, infos

    def get_attr(self, name: str, indices: Any = None) -> list:
        return [getattr(self._envs, name)] * self.num_envs

    def env_is_wrapped(self, wrapper: Any, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs

    def close(self) -> None:
        self._envs.close()

    set_attr = env_method = None  # Nothing calls them.


def work(job: Job) -> dict[str, Any]:
    torch.set_num_threads(job.threads)
    config, settings = job.config, job.config["algorithm"]
    copies = gymnasium.make_vec(config["env"]["id"], config["actor"]["num_envs"])
    envs = VecNormalize(Batched(copies, config["seed"]), gamma=settings["gamma"])
    model = PPO(
        "MlpPolicy",
        envs,
        learning_rate=lambda left: settings["learning_rate"] * (left + _FINAL_RATE * (1 - left)),
        n_steps=settings["rollout_steps"],
        batch_size=settings["batch_size"],
        n_epochs=settings["epochs"],
        gamma=settings["gamma"],
        gae_lambda=settings["gae_lambda"],
        ent_coef=settings["entropy_cost"],
        policy_kwargs={"net_arch": settings["hidden_sizes"]},
        seed=config["seed"],
        device="cpu",
    )

    def act(observation: np.ndarray) -> np.ndarray:
        return model.predict(envs.normalize_obs(observation), deterministic=True)[0]

    watch = Meter(job.seconds) if job.task == "rate" else Judge(job, act)
    steps = config["stop"]["env_steps"]
    model.learn(steps, lambda *_: not watch.done(model.num_timesteps, model._n_updates))
    return watch.answer or {"solved": False, "env_steps": model.num_timesteps}


if __name__ == "__main__":
    serve(work)
