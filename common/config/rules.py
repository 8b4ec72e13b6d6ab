"""What one setting means for another: values that follow, and combinations that cannot work."""

import dataclasses
from typing import Any

from common.algorithms import catalogue
from common.algorithms.declaration import RolloutSettings
from common.base import limits, uris
from common.base.errors import UsageError
from common.config import Config
from common.config.sections import MOST_UPDATES

OFFLINE_TRAIN_STEPS, _OFFLINE_EVAL_INTERVAL = 50_000, 2500
_LARGEST_CALL = 1 << 24


def apply(config: Config) -> Config:
    config.algorithm.check()
    config = _resolve_archives(_resolve_replay(_resolve_rollouts(_resolve_info(config))))
    _check_consistency(config)
    _check_priorities(config)
    _check_imitation(config)
    if len(config.to_toml().encode()) > limits.CONFIG_BYTES:
        raise UsageError(f"The config is over the limit of {limits.CONFIG_BYTES} bytes.")
    return config


def unresolved(config: Config) -> dict[str, Any]:
    """A resolved config as data, with what follows from other settings left to follow again."""
    data, algorithm = config.to_data(), config.algorithm
    if isinstance(algorithm, RolloutSettings):
        follows = algorithm.rollouts == algorithm.enough_rollouts(config.actor.num_envs)
        data["algorithm"]["rollouts"] = 0 if follows else algorithm.rollouts
    return data


def check_early(config: Config) -> None:
    """What no default of the environment can mend, and so needs nothing to be opened."""
    if bool(config.env.cost_key) != (config.env.cost_limit is not None):
        raise UsageError("env.cost_key and env.cost_limit go together. Set both, or neither.")
    if config.env.cost_key and config.dataset.uri is not None:
        raise UsageError("An archive holds no costs. Unset dataset.uri, or env.cost_key.")
    if config.env.critic_keys and getattr(config.algorithm, "shared_encoder", False):
        raise UsageError(
            "Critics that share the policy's encoder cannot see more than it does. Set "
            "algorithm.shared_encoder=false, or unset env.critic_keys."
        )
    imitates = catalogue.of(config.algorithm).imitates
    starts_from_logs = imitates and config.dataset.prefill
    if config.dataset.uri is not None and config.algorithm.on_policy and not starts_from_logs:
        way_out = (
            "Set dataset.prefill=true to start from the logs" if imitates else "Unset dataset.uri"
        )
        raise UsageError(
            f"{config.algorithm.name} learns only from its own fresh rollouts. {way_out}, "
            "or pick an algorithm that uses replay."
        )
    if config.replay.hindsight_goals and (config.algorithm.on_policy or config.dataset.offline):
        raise UsageError(
            "Only an off-policy run that collects can relabel goals. Set replay.hindsight_goals=0, "
            "or use sac or dqn with an environment."
        )


def _resolve_info(config: Config) -> Config:
    chooser = [config.eval.best_by.removeprefix("-")] if config.eval.best_by else []
    chooser += [config.env.cost_sum] * bool(config.env.cost_key)
    keys = tuple(dict.fromkeys([*config.env.info_keys, *chooser]))
    if len(keys) > limits.INFO_KEYS or any(len(key) > limits.INFO_KEY_CHARACTERS for key in keys):
        raise UsageError(
            f"env.info_keys takes at most {limits.INFO_KEYS} keys of "
            f"{limits.INFO_KEY_CHARACTERS} characters."
        )
    return dataclasses.replace(config, env=dataclasses.replace(config.env, info_keys=keys))


def _resolve_rollouts(config: Config) -> Config:
    """A queue has no warm-up and no ratio, and the algorithm sets its size and a call's length."""
    if not isinstance(algorithm := config.algorithm, RolloutSettings):
        return config
    rollouts = config.sequences_per_call
    batches = rollouts * algorithm.examples_per_rollout // algorithm.batch_size
    if not 0 < algorithm.epochs * batches <= MOST_UPDATES:
        raise UsageError(
            f"A call has {rollouts} rollouts of {algorithm.rollout_steps} steps, which makes "
            f"{algorithm.epochs * batches} updates, and must make 1 to {MOST_UPDATES}. "
            f"{'Raise' if batches else 'Lower'} algorithm.batch_size ({algorithm.batch_size})."
        )
    room = 2 * max(rollouts, config.actor.num_envs)
    return dataclasses.replace(
        config,
        algorithm=dataclasses.replace(algorithm, rollouts=rollouts),
        actor=dataclasses.replace(config.actor, initial_collect_steps=0),
        replay=dataclasses.replace(
            config.replay, capacity=room, min_size=1, samples_per_insert=None, reuse=1
        ),
        learner=dataclasses.replace(config.learner, updates_per_call=algorithm.epochs * batches),
    )


def _resolve_replay(config: Config) -> Config:
    replay = config.replay
    pack = replay.sequences_per_item or config.usual_pack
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
    if config.eval.episodes and not config.env.id:
        raise UsageError(
            "eval.episodes needs an environment to play in. Give --env, or set it to 0."
        )
    stop, interval = config.stop, config.eval.interval_train_steps or _OFFLINE_EVAL_INTERVAL
    if stop.train_steps is None and stop.seconds is None:
        stop = dataclasses.replace(stop, train_steps=OFFLINE_TRAIN_STEPS)
    return dataclasses.replace(
        config,
        stop=stop,
        eval=dataclasses.replace(config.eval, interval_train_steps=interval),
        replay=dataclasses.replace(config.replay, min_size=1),
    )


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


def _check_imitation(config: Config) -> None:
    algorithm, dataset = catalogue.of(config.algorithm), config.dataset
    if not dataset.imitation_updates:
        if dataset.prefill and config.algorithm.on_policy:
            raise UsageError(
                f"{algorithm.title} has no replay to fill, and can only imitate the logs. Raise "
                "dataset.imitation_updates above 0, or unset dataset.uri and dataset.prefill."
            )
        return
    able = ", ".join(each.title for each in catalogue.built_in() if each.imitates)
    for unmet, need in [
        (not dataset.prefill, "dataset.uri and dataset.prefill=true"),
        (not algorithm.imitates, f"one of {able}"),
        (config.replay.prioritized, "replay.prioritized=false"),
    ]:
        if unmet:
            raise UsageError(f"dataset.imitation_updates needs {need}. Or set it to 0.")


def _check_priorities(config: Config) -> None:
    algorithm = catalogue.of(config.algorithm)
    if config.replay.prioritized and not algorithm.gives_errors:
        able = [each.title for each in catalogue.built_in() if each.gives_errors]
        raise UsageError(
            f"{algorithm.title} gives no errors to prioritise by. Set replay.prioritized=false, or "
            f"use {', '.join(able)}."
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
