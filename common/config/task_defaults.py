"""The defaults that follow the task: those of the algorithm, and those that hold for any."""

import dataclasses
import math
from collections.abc import Iterator

from common import settings
from common.algorithms import catalogue
from common.algorithms.declaration import Defaults, Task
from common.base import registry
from common.config import Config, environment_defaults
from common.config.sections import Replay
from common.spaces import leaves
from common.specs.joining import MOST_PARTS_APART

_REPLAY_BYTES = 2 << 30
_IMITATION_UPDATES, _EPSILON_AFTER_IMITATION = 2000, 0.05
_SMALL_WIDTH, _LONG_BUDGET, _LONGEST_CALL = 128, 32_000, 128
_SHORT_EPISODE, _EPISODES_FOR_A_COST = 300, 32  # A few may keep a limit by luck.
_WORKERS = 8  # Processes, for a slow simulator or for copies that must be kept apart.
_GAMES_FOR_A_TOLERANCE = 200  # With fewer, a poor score is within a few errors of any.


def layers(task: Task, config: Config) -> Iterator[tuple[str, Defaults]]:
    """Each with its reason, for the user. A later one wins."""
    algorithm = catalogue.of(config.algorithm)
    scalable = not algorithm.registered
    built_in = scalable and config.algorithm.network in registry.BUILT_IN_NETWORKS
    many_parts = len(leaves(task.spaces.observation)) > MOST_PARTS_APART
    if many_parts and built_in and not config.for_stock_clients:
        yield "many parts", {"algorithm.join_observations": True}
    if task.users_own and built_in:
        # No short inspection can tell the size of a value that is rare.
        yield "your own environment", {"algorithm.normalize_observations": True}
    row_bytes = task.spaces.step_bytes + algorithm.info_bytes(config.algorithm, task.spaces)
    if (fits := max(2000, _REPLAY_BYTES // row_bytes)) < Replay().capacity:
        yield "large observations", {"replay.capacity": int(float(f"{fits:.1g}"))}
    usual = algorithm.task_defaults(dataclasses.replace(task, counts_steps=True), config.algorithm)
    yield "", usual
    if not task.counts_steps:
        timed = algorithm.task_defaults(task, config.algorithm)
        yield "time is the budget", {k: v for k, v in timed.items() if usual.get(k) != v}
    if scalable and _is_mostly_overhead(task, config):
        yield "many small updates", _with_fewer_calls(task)
    if task.slow:
        yield "a slow simulator", {"env.workers": min(_WORKERS, config.actor.num_envs)}
    if task.has_goals and not (task.offline or config.algorithm.on_policy):
        yield "goals", _for_goals(task, config, registered=algorithm.registered)
    if config.dataset.prefill and algorithm.imitates and not config.replay.prioritized:
        yield "demonstrations", _for_demonstrations(config)
    if task.spaces.agents:
        yield "several agents", _for_a_game(task, config)
    short = (task.episode_steps or 0) <= _SHORT_EPISODE and not task.may_be_endless
    if config.env.cost_key and short and not task.slow:
        yield "a limit on cost", _for_a_cost(task, config)
    if task.spaces.copies:  # They all play anyway, and may differ.
        yield (
            "fixed copies",
            {"eval.episodes": task.spaces.copies * math.ceil(10 / task.spaces.copies)},
        )
    if task.may_be_endless:
        yield "no episode was seen to end", environment_defaults.for_no_end(task, config)
    if task.large_values and scalable:
        yield "large values", {"algorithm.normalize_observations": True}
    if config.env.isolated:
        yield "isolated copies", {"actor.num_envs": _WORKERS}
    # Stock clients read and write whole observations.
    if task.spaces.frame is not None and not config.for_stock_clients:
        yield "stacked frames", {"replay.frames_once": True}
    yield "its family", settings.flattened(task.family_defaults)
    if not config.env.id:
        held_out = 0.0 if task.spaces.images else 0.1
        yield "no environment", {"eval.episodes": 0, "dataset.held_out": held_out}


def within_replay(defaults: Defaults, config: Config) -> Defaults:
    """Those of `defaults` that must give way to the size of the table and of its items."""
    replay = config.replay
    return {
        "replay.min_size": min(defaults["replay.min_size"], replay.capacity),
        "replay.reuse": 1
        if replay.prioritized or config.for_stock_clients
        else defaults["replay.reuse"],
        "actor.num_envs": math.lcm(defaults["actor.num_envs"], replay.sequences_per_item or 1),
    }


def _is_mostly_overhead(task: Task, config: Config) -> bool:
    """With a small network and an update a step, fetching and calling cost as much as training."""
    algorithm = config.algorithm
    small = max(algorithm.hidden_sizes, default=0) <= _SMALL_WIDTH and not task.spaces.images
    often = (config.replay.samples_per_insert or 0) >= algorithm.batch_size
    return small and often and task.budget >= _LONG_BUDGET and not (task.slow or task.offline)


def _with_fewer_calls(task: Task) -> Defaults:
    """The policy then lags by a few calls, which must stay a small part of the run."""
    updates = min(2 ** int(math.log2(task.budget / 1000)), _LONGEST_CALL)
    return {"replay.reuse": 4, "learner.updates_per_call": updates}


def _for_goals(task: Task, config: Config, *, registered: bool) -> Defaults:
    if config.for_stock_clients:  # Beside relabelled items, their steps would be miscounted.
        return {}
    # Later steps were chosen for another goal, so a sum of their rewards would mislead.
    defaults: Defaults = {"algorithm.n_step": 1, "replay.hindsight_goals": 4}
    if config.replay.hindsight_goals and not (task.episode_steps or registered):
        # With a long horizon, a crash looks better than a slow way to the goal.
        defaults["algorithm.gamma"] = 0.95
    return defaults


def _for_a_cost(task: Task, config: Config) -> Defaults:
    """A policy wavers about the limit, so it takes many scores to find one just within it."""
    defaults: Defaults = {"eval.episodes": _EPISODES_FOR_A_COST}
    if not config.algorithm.on_policy:
        often = max(task.budget // 50, 10 * (task.episode_steps or _SHORT_EPISODE))
        defaults["eval.interval_env_steps"] = min(often, 5000)
    return defaults


def _for_demonstrations(config: Config) -> Defaults:
    """The policy is worth following from its first step."""
    defaults: Defaults = {"dataset.imitation_updates": _IMITATION_UPDATES}
    if config.dataset.imitation_updates:
        defaults |= {"actor.initial_collect_steps": 0, "replay.min_size": 1}
        if hasattr(config.algorithm, "epsilon_start"):
            defaults["algorithm.epsilon_start"] = _EPSILON_AFTER_IMITATION
        if hasattr(config.algorithm, "advantage_learning"):
            # Once the pull has faded, only the gaps between values keep it on a long logged way.
            defaults |= {"algorithm.gamma": 0.99, "algorithm.advantage_learning": 0.8}
    return defaults


def _for_a_game(task: Task, config: Config) -> Defaults:
    """A held action would pass from one agent to the next. A win or a loss takes many games."""
    defaults: Defaults = {"actor.warm_up_hold_steps": 1}
    if not (task.slow or task.large_images):
        defaults |= {
            "actor.num_envs": 32,
            "eval.episodes": 256 if task.competitive else 32,
            "eval.interval_env_steps": 25_000,
        }
    many = config.eval.episodes >= _GAMES_FOR_A_TOLERANCE
    if task.competitive and not task.has_opponent and many:
        # Random play cannot tell good policies apart, and a later one has fewer weak spots.
        defaults["eval.tolerance"] = 4.0
    return defaults
