"""Logs a run to Weights & Biases: python log_to_wandb.py

It needs `pip install wandb`. The log stays in ./wandb, unless WANDB_MODE=online is set.
"""

import os

import wandb

import chorus

settings = {"stop.eval_return": 475, "stop.env_steps": 100_000}

with wandb.init(
    project="chorus", config=settings, mode=os.environ.get("WANDB_MODE", "offline")
) as run:
    run.define_metric("*", step_metric="env_steps")
    result = chorus.train("CartPole-v1", root_dir="runs/wandb", settings=settings, callback=run.log)
    run.summary["status"] = result.status
