"""The time of one `predict` of Stable-Baselines3's DQN."""

import timeit
from typing import Any

import stable_baselines3
import torch

from benchmarks.peers.job import Job, serve

_CALLS = 2000


def work(job: Job) -> dict[str, Any]:
    torch.set_num_threads(job.threads)
    model = stable_baselines3.DQN("MlpPolicy", job.config["env"]["id"], device="cpu")
    seen = model.observation_space.sample()
    seconds = min(timeit.repeat(lambda: model.predict(seen, deterministic=True), number=_CALLS))
    return {"one call, microseconds": round(1e6 * seconds / _CALLS, 1)}


if __name__ == "__main__":
    serve(work)
