"""The settings that suit an environment, where the user gives none."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from common import algorithms, flows, settings
from common.base import registry
from common.config import reading, toml_text
from common.config.experiment import Experiment
from common.config.sections import Eval, Replay
from common.process import machine
from common.spaces import Box, Spaces

SLOW_STEP_SECONDS = 0.002  # From here on, a step costs more than a round trip to a worker.

_REPLAY_BYTES = 2 << 30
_LARGE_IMAGE_SIZE = 36 * 36
_ISOLATED_ENVS = 8  # Each is a process.
_GAMES_FOR_A_TOLERANCE = 200  # With fewer, a poor score is within a few errors of any.
_CRITIC_SIZES = (128, 128)
_SLOW = {
    "env": {"workers": 8},
    "actor": {"num_envs": 8, "initial_collect_steps": 200},
    "replay": {"min_size": 200},
    "learner": {"updates_per_call": 8},
    "eval": {"episodes": 4, "interval_env_steps": 1000},
}
# Later steps were chosen for another goal, so a sum of their rewards would mislead.
_GOALS = {"algorithm": {"n_step": 1}, "replay": {"hindsight_goals": 4}}
_LARGE_IMAGES = {
    "algorithm": {"batch_size": 32, "learning_rate": 3e-4, "hidden_sizes": [256]},
    "actor": {"num_envs": 8},
    "replay": {"samples_per_insert": 8},
    "learner": {"updates_per_call": 4},
}


def fitted(
    name: str,
    task: algorithms.Task,
    data: Mapping[str, Any],
    *,
    isolated: bool,
    users_own: bool,
    large_values: bool,
) -> dict[str, Any]:
    """`data` holds the user's settings, unchecked."""
    spaces, given = task.spaces, reading.section_data(data, "algorithm")
    algorithm = algorithms.get(name)
    known = {k: v for k, v in given.items() if k in settings.fields(algorithm.settings)}
    own = settings.read_section(algorithm.settings, "algorithm", known)
    layers: list[Any] = []
    if users_own and own.network in registry.BUILT_IN_NETWORKS and not algorithm.foreign:
        # No short look can tell the size of a value that is rare.
        layers.append({"algorithm": {"normalize_observations": True}})
    row_bytes = spaces.step_bytes + algorithm.info_bytes(own, spaces)
    fits = max(2000, _REPLAY_BYTES // row_bytes)
    if fits < Replay().capacity:
        layers.append({"replay": {"capacity": int(float(f"{fits:.1g}"))}})
    if task.slow:
        layers += [_SLOW, algorithm.slow_defaults]
    if task.large_images:
        layers += [_LARGE_IMAGES, algorithm.image_defaults]
    replay_data = reading.section_data(_merged([*layers, data]), "replay")
    replay = settings.read_section(Replay, "replay", replay_data)
    layers.append(_within(algorithm.defaults_with(own, task), replay))
    # Beside relabelled items, a stock client's steps would be miscounted.
    if task.has_goals and not (own.on_policy or replay.for_stock_clients):
        layers.append(_GOALS)
        if not (task.episode_steps or algorithm.foreign or replay_data.get("hindsight_goals") == 0):
            # With a long horizon, a crash looks better than a slow way to the goal.
            layers.append({"algorithm": {"gamma": 0.95}})
    if spaces.agents:
        layers.append(_within(_of_a_game(task), replay))
        scoring = reading.section_data(_merged([*layers, data]), "eval")
        games = settings.read_section(Eval, "eval", scoring).episodes
        if task.competitive and not task.has_opponent and games >= _GAMES_FOR_A_TOLERANCE:
            # Random play cannot tell good policies apart, and a later one has fewer weak spots.
            layers.append({"eval": {"tolerance": 4.0}})
    if large_values and not algorithm.foreign:
        layers.append({"algorithm": {"normalize_observations": True}})
    if isolated:
        layers.append({"actor": {"num_envs": _ISOLATED_ENVS}})
    if algorithm.values_actions and isinstance(spaces.action, Box) and not own.hidden_sizes:
        layers.append({"algorithm": {"critic_hidden_sizes": _CRITIC_SIZES}})
    return _merged(layers)


def _of_a_game(task: algorithms.Task) -> dict[str, Any]:
    """A held action would pass from one agent to the next. A win or a loss takes many games."""
    own: dict[str, Any] = {"actor": {"warm_up_hold_steps": 1}}
    if not (task.slow or task.large_images):
        own["actor"]["num_envs"] = 32
        own["eval"] = {"episodes": 256 if task.competitive else 32, "interval_env_steps": 25_000}
    return own


def _merged(layers: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return functools.reduce(toml_text.merge, layers, {})


def _within(layer: Mapping[str, Any], replay: Replay) -> Mapping[str, Any]:
    """An algorithm's own defaults give way to the size of the table and of its items."""
    if least := layer.get("replay", {}).get("min_size"):
        layer = toml_text.merge(layer, {"replay": {"min_size": min(least, replay.capacity)}})
    if replay.prioritized or replay.for_stock_clients:
        layer = toml_text.merge(layer, {"replay": {"reuse": 1}})
    if copies := layer.get("actor", {}).get("num_envs"):
        copies = math.lcm(copies, replay.sequences_per_item or 1)
        layer = toml_text.merge(layer, {"actor": {"num_envs": copies}})
    return layer


def actors_needed(experiment: Experiment, asked: int) -> int:
    """A run that takes no steps needs one to evaluate, or none."""
    collects = flows.of(experiment).collects
    return asked if collects else min(asked, 1, experiment.config.eval.episodes)


def learner_threads(own: algorithms.Settings, spaces: Spaces, actors: int) -> int:
    """For a learner that shares this machine with the server and the actors.

    Each of those keeps a core, but beside the Nature network the server and one actor mostly wait.
    """
    light = own.network != "auto" or own.convolutions in registry.SMALL_CONVOLUTIONS
    heavy = has_large_images(spaces) and not light
    return max(1, machine.cores() - (max(0, actors - 1) if heavy else actors + 1))


def has_large_images(spaces: Spaces) -> bool:
    return any(image.size >= _LARGE_IMAGE_SIZE for image in spaces.images)
