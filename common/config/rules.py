"""What one setting means for another: values that follow, and combinations that cannot work."""

import dataclasses
import math
from typing import Any

from common import algorithms
from common.algorithms._recipes import recipe_of
from common.base import limits, uris
from common.base.errors import UsageError
from common.config import Config
from common.config.sections import LARGEST_PACK, MOST_UPDATES

OFFLINE_TRAIN_STEPS, _OFFLINE_EVAL_INTERVAL = 50_000, 2500
_LARGEST_CALL = 1 << 24


def apply(config: Config) -> Config:
    config = _resolve_archives(_resolve_replay(_resolve_rollouts(_resolve_info(config))))
    _check_consistency(config)
    _check_priorities(config, algorithms.get(config.algorithm.name))
    return config


def unresolved(config: Config) -> dict[str, Any]:
    """A resolved config as data, with what follows from other settings left to follow again."""
    data, own = config.to_data(), config.algorithm
    if isinstance(own, algorithms.RolloutSettings):
        follows = own.rollouts == _enough_rollouts(own, config.actor.num_envs)
        data["algorithm"]["rollouts"] = 0 if follows else own.rollouts
    return data


def check_early(config: Config) -> None:
    """What no default of the environment can mend, and so needs nothing to be opened."""
    if config.dataset.uri is not None and config.algorithm.on_policy:
        raise UsageError(
            f"{config.algorithm.name} learns only from its own fresh rollouts. Unset dataset.uri, "
            "or pick an algorithm that uses replay."
        )
    if config.replay.hindsight_goals and (config.algorithm.on_policy or config.dataset.offline):
        raise UsageError(
            "Only an off-policy run that collects can relabel goals. Set replay.hindsight_goals=0, "
            "or use sac or dqn with an environment."
        )


def _resolve_info(config: Config) -> Config:
    chooser = [config.eval.best_by.removeprefix("-")] if config.eval.best_by else []
    keys = tuple(dict.fromkeys([*config.env.info_keys, *chooser]))
    if len(keys) > limits.INFO_KEYS or any(len(key) > limits.INFO_KEY_CHARACTERS for key in keys):
        raise UsageError(
            f"env.info_keys takes at most {limits.INFO_KEYS} keys of "
            f"{limits.INFO_KEY_CHARACTERS} characters."
        )
    return dataclasses.replace(config, env=dataclasses.replace(config.env, info_keys=keys))


def _resolve_rollouts(config: Config) -> Config:
    """A queue has no warm-up and no ratio, and the algorithm sets its size and a call's length."""
    if not isinstance(own := config.algorithm, algorithms.RolloutSettings):
        return config
    if getattr(own, "lstm_size", 0) and own.rollout_steps % getattr(own, "unroll_steps", 1):
        raise UsageError(
            f"algorithm.unroll_steps must divide algorithm.rollout_steps ({own.rollout_steps}). "
            "Change either."
        )
    rollouts = own.rollouts or _enough_rollouts(own, config.actor.num_envs)
    batches = rollouts * own.examples_per_rollout // own.batch_size
    if not 0 < own.epochs * batches <= MOST_UPDATES:
        raise UsageError(
            f"A call has {rollouts} rollouts of {own.rollout_steps} steps, which makes "
            f"{own.epochs * batches} updates, and must make 1 to {MOST_UPDATES}. "
            f"{'Raise' if batches else 'Lower'} algorithm.batch_size ({own.batch_size})."
        )
    room = 2 * max(rollouts, config.actor.num_envs)
    return dataclasses.replace(
        config,
        algorithm=dataclasses.replace(own, rollouts=rollouts),
        actor=dataclasses.replace(config.actor, initial_collect_steps=0),
        replay=dataclasses.replace(
            config.replay, capacity=room, min_size=1, samples_per_insert=None, reuse=1
        ),
        learner=dataclasses.replace(config.learner, updates_per_call=own.epochs * batches),
    )


def _enough_rollouts(own: algorithms.RolloutSettings, num_envs: int) -> int:
    return num_envs * math.ceil(own.batch_size / (num_envs * own.examples_per_rollout))


def _resolve_replay(config: Config) -> Config:
    replay, own = config.replay, config.algorithm
    batch = config.sequences_per_call if own.on_policy else own.batch_size
    largest = 1 if replay.prioritized else LARGEST_PACK
    pack = replay.sequences_per_item or math.gcd(config.actor.num_envs, batch, largest)
    ratio = replay.samples_per_insert or None
    replay = dataclasses.replace(replay, sequences_per_item=pack, samples_per_insert=ratio)
    return dataclasses.replace(config, replay=replay)


def _resolve_archives(config: Config) -> Config:
    """An offline run counts updates, and is evaluated only if it has an environment."""
    for name in ("archive", "dataset"):
        if (section := getattr(config, name)).uri is not None:
            section = dataclasses.replace(
                section, uri=uris.check_archive(section.uri, f"{name}.uri")
            )
            config = dataclasses.replace(config, **{name: section})
    if config.dataset.uri is None:
        if config.dataset.prefill:
            raise UsageError(
                "dataset.prefill needs an archive to fill replay from. Set dataset.uri."
            )
        return config
    if config.replay.capacity < config.actor.num_envs:
        raise UsageError("With a dataset, replay.capacity must be at least actor.num_envs.")
    if config.dataset.prefill:
        return config
    stop, own = config.stop, config.eval
    if stop.train_steps is None and stop.seconds is None:
        stop = dataclasses.replace(stop, train_steps=OFFLINE_TRAIN_STEPS)
    own = dataclasses.replace(
        own,
        episodes=own.episodes if config.env.id else 0,
        interval_train_steps=own.interval_train_steps or _OFFLINE_EVAL_INTERVAL,
    )
    return dataclasses.replace(config, stop=stop, eval=own)


def _check_consistency(config: Config) -> None:
    replay, pack = config.replay, config.replay.sequences_per_item
    call = "rollouts" if config.algorithm.on_policy else "batch_size x learner.updates_per_call"
    counts = {
        "actor.num_envs": config.actor.num_envs,
        f"algorithm.{call}": config.sequences_per_call,
    }
    for key, count in counts.items():
        if count % pack:
            raise UsageError(
                f"replay.sequences_per_item ({pack}) must divide {key} ({count}). "
                "Change either, or set replay.sequences_per_item=0 to have it picked."
            )
    if config.sequences_per_call > _LARGEST_CALL:
        raise UsageError(
            f"algorithm.{call} must be at most {_LARGEST_CALL}, not {config.sequences_per_call}."
        )
    if replay.min_size > replay.capacity or replay.capacity < pack:
        key, needed = max(
            [("replay.min_size", replay.min_size), ("replay.sequences_per_item", pack)],
            key=lambda pair: pair[1],
        )
        raise UsageError(
            f"replay.capacity ({replay.capacity}) is below {key} ({needed}), so the learner could "
            "never sample. Raise the first or lower the second."
        )
    if config.stop.only_eval_return and not config.eval.episodes:
        raise UsageError(
            "stop.eval_return is the only stop condition, but eval.episodes=0 turns evaluation "
            "off. Turn it on, or set stop.env_steps."
        )


def _check_priorities(config: Config, algorithm: algorithms.Algorithm) -> None:
    normalized = recipe_of(config.algorithm) == "normalized"
    if config.replay.prioritized and not (algorithm.gives_errors or normalized):
        able = [name for name in algorithms.built_in() if algorithms.get(name).gives_errors]
        raise UsageError(
            f"{algorithm.name} gives no errors to prioritise by. Set replay.prioritized=false, or "
            f"use {', '.join(able)}, or the normalized recipe of sac."
        )
    if config.replay.prioritized and config.replay.reuse > 1:
        raise UsageError(
            "Prioritised replay must fetch a sequence each time, since its priority changes. Set "
            "replay.reuse=1, or replay.prioritized=false."
        )
    if config.replay.prioritized and config.replay.sequences_per_item > 1:
        raise UsageError(
            "replay.prioritized needs a priority, and so an item, for each sequence. Set "
            f"replay.sequences_per_item to 1, not {config.replay.sequences_per_item}."
        )
