"""Trains Stable-Baselines3, with its zoo's settings, under Chorus's stopping rule.

It runs in the peers' own environment. `train` is the timed command; `score` plays new episodes.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch
from stable_baselines3 import DQN, SAC
from stable_baselines3.common.callbacks import EvalCallback, StopTrainingOnRewardThreshold
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

# From rl_zoo3 2.9.2. Its CartPole run has 50,000 steps and explores for 16% of them. A run that
# has not solved by then goes on, with the same schedule, to the step limit.
LIMITS = {"CartPole-v1": 300_000, "Pendulum-v1": 50_000}
ZOO = {
    "CartPole-v1": (
        DQN,
        {
            "learning_rate": 2.3e-3,
            "batch_size": 64,
            "buffer_size": 100_000,
            "learning_starts": 1000,
            "gamma": 0.99,
            "target_update_interval": 10,
            "train_freq": 256,
            "gradient_steps": 128,
            "exploration_fraction": 0.16 * 50_000 / LIMITS["CartPole-v1"],
            "exploration_final_eps": 0.04,
            "policy_kwargs": {"net_arch": [256, 256]},
        },
    ),
    "Pendulum-v1": (SAC, {"learning_rate": 1e-3}),
}


def train(args: argparse.Namespace) -> dict:
    torch.set_num_threads(args.threads)
    kind, settings = ZOO[args.env]
    model = kind("MlpPolicy", args.env, seed=args.seed, device="cpu", **settings)
    evaluation = EvalCallback(
        make_vec_env(args.env, args.episodes, seed=args.seed + 10_000),  # Batched, as in Chorus.
        StopTrainingOnRewardThreshold(np.nextafter(args.threshold, -np.inf)),
        n_eval_episodes=args.episodes,
        eval_freq=args.interval,
        best_model_save_path=str(args.folder),
        verbose=0,
    )
    began = time.monotonic()
    model.learn(LIMITS[args.env], callback=evaluation)
    return {
        "solved": bool(evaluation.best_mean_reward >= args.threshold),
        "seconds_after_start_up": round(time.monotonic() - began, 1),
        "env_steps": model.num_timesteps,
    }


def score(args: argparse.Namespace) -> dict:
    model = ZOO[args.env][0].load(args.folder / "best_model.zip", device="cpu")
    envs = make_vec_env(args.env, args.episodes, seed=args.seed)
    return {"rescored": round(float(evaluate_policy(model, envs, args.episodes)[0]), 1)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["train", "score"])
    parser.add_argument("env", choices=ZOO)
    parser.add_argument("folder", type=Path)
    for name in ("seed", "episodes", "interval", "threads"):
        parser.add_argument(f"--{name}", type=int)
    parser.add_argument("--threshold", type=float)
    parsed = parser.parse_args()
    result = {"train": train, "score": score}[parsed.command](parsed)
    (parsed.folder / f"{parsed.command}.json").write_text(json.dumps(result))
