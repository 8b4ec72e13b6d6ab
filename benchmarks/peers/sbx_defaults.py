"""SAC, TQC or CrossQ in SBX, with the settings that each has by default."""

from typing import Any

import sbx

from benchmarks.peers.job import Job, Judge, serve

_ENDLESS = 10**9


def work(job: Job) -> dict[str, Any]:
    config = job.config
    kind = getattr(sbx, config["algorithm"]["name"])
    model = kind("MlpPolicy", config["env"]["id"], seed=config["seed"], device="cpu")
    judge = Judge(job, lambda observation: model.predict(observation, deterministic=True)[0])
    model.learn(_ENDLESS, lambda *_: not judge.done(model.num_timesteps, model._n_updates))
    return judge.answer


if __name__ == "__main__":
    serve(work)
