"""Stable-Baselines3's DQN on Pong with a given network, batch and ratio. It prints frames/s.

It runs in the peers' own environment.
"""

import argparse
import time

import ale_py  # noqa: F401 (it registers the games)
import torch
from gymnasium import spaces
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, NatureCNN
from stable_baselines3.common.vec_env import VecFrameStack
from torch import nn

ENVS, WARM_UP_STEPS = 8, 800


class Small(BaseFeaturesExtractor):
    """The layers of `algorithm.convolutions = "small"`."""

    def __init__(self, space: spaces.Box, features_dim: int) -> None:
        super().__init__(space, features_dim)
        layers = []
        for shape in [(4, 16, 4, 4), (16, 32, 3, 2), (32, 32, 4, 2)]:
            layers += [nn.Conv2d(*shape), nn.ReLU()]
        self.layers = nn.Sequential(*layers, nn.Flatten(), nn.Linear(512, features_dim), nn.ReLU())

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.layers(observations)


class Until(BaseCallback):
    def __init__(self, end: float) -> None:
        super().__init__()
        self._end = end

    def _on_step(self) -> bool:
        return time.monotonic() < self._end


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("convolutions", choices=["nature", "small"])
    for name in ("hidden", "batch", "n_step", "steps_per_update", "threads", "seconds"):
        parser.add_argument(f"--{name}", type=int, required=True)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    model = DQN(
        "CnnPolicy",
        VecFrameStack(make_atari_env("PongNoFrameskip-v4", ENVS, seed=0), 4),
        buffer_size=50_000,
        learning_starts=WARM_UP_STEPS // 2,
        batch_size=args.batch,
        n_steps=args.n_step,
        train_freq=1,
        gradient_steps=ENVS // args.steps_per_update,
        exploration_initial_eps=0.01,
        exploration_final_eps=0.01,
        policy_kwargs={
            "features_extractor_class": NatureCNN if args.convolutions == "nature" else Small,
            "features_extractor_kwargs": {"features_dim": args.hidden},
        },
        device="cpu",
    )
    model.learn(WARM_UP_STEPS)
    steps, began = model.num_timesteps, time.monotonic()
    model.learn(10**9, Until(began + args.seconds), reset_num_timesteps=False)
    print(4 * (model.num_timesteps - steps) / (time.monotonic() - began))


if __name__ == "__main__":
    main()
