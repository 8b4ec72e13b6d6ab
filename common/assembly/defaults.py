"""The settings that suit an environment, where the user gives none."""

from collections.abc import Mapping
from typing import Any

from common import algorithms, flows, settings
from common.config import toml_text
from common.config.experiment import Experiment
from common.config.sections import Replay
from common.process import machine
from common.spaces import Box, Spaces

SLOW_STEP_SECONDS = 0.002  # From here on, a step costs more than a round trip to a worker.

_REPLAY_BYTES = 2 << 30
_LARGE_IMAGE_SIZE = 36 * 36
_ISOLATED_ENVS = 8  # Each is a process.
_CRITIC_SIZES = (128, 128)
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
    name: str,
    spaces: Spaces,
    *,
    slow: bool,
    isolated: bool,
    large_values: bool,
    given: Mapping[str, Any],
    episode_steps: int | None,
    budget: int,
) -> dict[str, Any]:
    """`given` is the user's `algorithm` section, unchecked."""
    algorithm = algorithms.get(name)
    known = {k: v for k, v in given.items() if k in settings.fields(algorithm.settings)}
    own = settings.read_section(algorithm.settings, "algorithm", known)
    layers: list[Any] = []
    if large_values and not algorithm.foreign:
        layers.append({"algorithm": {"normalize_observations": True}})
    row_bytes = spaces.step_bytes + algorithm.info_bytes(own, spaces)
    fits = max(2000, _REPLAY_BYTES // row_bytes)
    if fits < Replay().capacity:
        layers.append({"replay": {"capacity": int(float(f"{fits:.1g}"))}})
    if slow:
        layers += [_SLOW, algorithm.slow_defaults]
    if _has_large_images(spaces):
        layers += [_LARGE_IMAGES, algorithm.image_defaults]
    task = algorithms.Task(spaces, slow, _has_large_images(spaces), episode_steps, budget)
    layers.append(algorithm.defaults_with(own, task))
    if isolated:
        layers.append({"actor": {"num_envs": _ISOLATED_ENVS}})
    if algorithm.values_actions and isinstance(spaces.action, Box) and not own.hidden_sizes:
        layers.append({"algorithm": {"critic_hidden_sizes": _CRITIC_SIZES}})
    data: dict[str, Any] = {}
    for layer in layers:
        data = toml_text.merge(data, layer)
    return data


def actors_needed(experiment: Experiment, asked: int) -> int:
    """A run that takes no steps needs one to evaluate, or none."""
    collects = flows.of(experiment).collects
    return asked if collects else min(asked, 1, experiment.config.eval.episodes)


def learner_threads(own: algorithms.Settings, spaces: Spaces, actors: int) -> int:
    """For a learner that shares this machine with the server and the actors.

    Each of those keeps a core, but beside the Nature network the server and one actor mostly wait.
    """
    heavy = _has_large_images(spaces) and (own.network, own.convolutions) == (
        "auto",
        "nature",
    )
    return max(1, machine.cores() - (max(0, actors - 1) if heavy else actors + 1))


def _has_large_images(spaces: Spaces) -> bool:
    return any(image.size >= _LARGE_IMAGE_SIZE for image in spaces.images)
