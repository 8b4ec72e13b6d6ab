"""The settings that suit an environment, where the user gives none."""

from typing import Any

from common import algorithms, config_text
from common.sections import Replay
from common.spaces import Spaces

SLOW_STEP_SECONDS = 0.002  # From here on, a step costs more than a round trip to a worker.

_REPLAY_BYTES = 2 << 30
_LARGE_IMAGE_SIZE = 36 * 36
_SLOW = {
    "env": {"workers": 8},
    "actor": {"num_envs": 8, "initial_collect_steps": 200},
    "replay": {"min_size": 200},
    "learner": {"updates_per_call": 8},
    "eval": {"episodes": 4, "interval_env_steps": 1000, "max_episode_steps": 5000},
}
_LARGE_IMAGES = {
    "algorithm": {"batch_size": 32, "learning_rate": 3e-4, "hidden_sizes": [256]},
    "actor": {"num_envs": 8},
    "replay": {"samples_per_insert": 8},
    "learner": {"updates_per_call": 4},
}


def fitted(
    name: str, spaces: Spaces, *, slow: bool, large_values: bool, frames_once: bool
) -> dict[str, Any]:
    algorithm = algorithms.get(name)
    layers: list[Any] = [{"replay": {"frames_once": frames_once}}]
    if large_values and not algorithm.foreign:
        layers.append({"algorithm": {"normalize_observations": True}})
    fits = max(2000, _REPLAY_BYTES // spaces.row_bytes(frames_once=frames_once))
    if fits < Replay().capacity:
        layers.append({"replay": {"capacity": int(float(f"{fits:.1g}"))}})
    if slow:
        layers += [_SLOW, algorithm.slow_defaults]
    if any(image.size >= _LARGE_IMAGE_SIZE for image in spaces.images):
        layers += [_LARGE_IMAGES, algorithm.image_defaults]
    data: dict[str, Any] = {}
    for layer in layers:
        data = config_text.merge(data, layer)
    return data
