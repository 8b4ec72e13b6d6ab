"""SAC's rate in rl-tools, which compiles C++ for each config and runs it on one core with MKL."""

import itertools
import os
from typing import Any

import gymnasium
import rltools

from benchmarks.peers.job import Job, Meter, serve


def work(job: Job) -> dict[str, Any]:
    """Each of its steps moves every environment once, and then makes one update."""
    os.environ["RL_TOOLS_FORCE_MKL"] = "1"  # Without MKL it would go on, and be much slower.
    own, replay = job.config["algorithm"], job.config["replay"]
    (width,), batch = set(own["hidden_sizes"]), own["batch_size"]
    copies, layers = round(batch / replay["samples_per_insert"]), len(own["hidden_sizes"]) + 1
    assert job.task == "rate" and own["n_step"] == 1 and copies >= 1

    def make() -> gymnasium.Env:
        return gymnasium.wrappers.RescaleAction(gymnasium.make(job.config["env"]["id"]), -1, 1)

    module = rltools.SAC(
        make,
        enable_evaluation=False,
        interface_name=f"width_{width}",
        GAMMA=own["gamma"],
        ACTOR_BATCH_SIZE=batch,
        CRITIC_BATCH_SIZE=batch,
        ACTOR_HIDDEN_DIM=width,
        CRITIC_HIDDEN_DIM=width,
        ACTOR_NUM_LAYERS=layers,
        CRITIC_NUM_LAYERS=layers,
        CRITIC_POLYAK=1 - own["target_update_tau"],
        ALPHA=own["initial_alpha"],
        OPTIMIZER_ALPHA=own["learning_rate"],
        N_ENVIRONMENTS=copies,
        REPLAY_BUFFER_CAP=replay["capacity"] // copies,
        STEP_LIMIT=10**9,
    )
    state, meter = module.State(job.config["seed"]), Meter(job.seconds)
    for step in itertools.count(1):
        state.step()
        if meter.done(step * copies, max(step - batch, 0)):  # It warms up for one batch.
            break
    return meter.answer


if __name__ == "__main__":
    serve(work)
