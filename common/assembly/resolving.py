"""Checks the settings given, inspects the environment, and fills in what depends on it."""

import dataclasses
import logging
import math
from collections.abc import Mapping
from typing import Any

import msgspec

from common.algorithms.declaration import RolloutSettings, Task
from common.assembly import advice, critic_keys, datasets
from common.assembly.layers import Layers
from common.base import registry, uris
from common.base.errors import UsageError, suggest
from common.config import Config, reading
from common.config import resolve as resolver
from common.config.experiment import Experiment
from common.config.resolve import Resolution
from common.config.sections import Dataset, Env
from common.environments import competition, factory, item_counts, probe, scales
from common.environments.inspection import Inspection
from common.spaces import MASK, Spaces

_log = logging.getLogger(__name__)

SLOW_STEP_SECONDS = 0.002  # From here on, a step costs more than a round trip to a worker.


def resolve(
    stated: Layers,
    digests: Mapping[str, str],
    deadline_seconds: float,
    earlier: Spaces | None = None,
) -> Experiment:
    """Checks the settings, inspects the environment once, and fills in what depends on it.

    `earlier` are the spaces of a run whose weights this one takes.
    """
    return explained(stated, digests, deadline_seconds, earlier)[0]


def explained(
    stated: Layers,
    digests: Mapping[str, str],
    deadline_seconds: float,
    earlier: Spaces | None = None,
) -> tuple[Experiment, Mapping[str, str]]:
    """With the source of each setting."""
    inspection = inspect(stated.data, deadline_seconds, earlier)
    resolution = fit(stated, inspection)
    if resolution.remark:
        _log.info("%s", resolution.remark)
    return finish(resolution.config, inspection, digests, deadline_seconds), resolution.sources


def inspect(
    data: Mapping[str, Any],
    deadline_seconds: float,
    earlier: Spaces | None = None,
    *,
    resumes: bool = False,
) -> Inspection:
    """A run that `resumes` keeps more of its `earlier` spaces than one that only takes weights.

    It also goes on in spite of the environment's faults, for which a new run is refused.
    """
    named = reading.read_name(reading.section_data(data, "algorithm"))
    # Each setting is checked first, since making an environment may be slow. How they fit
    # together depends on the defaults that the environment brings.
    env = reading.read_sections(data).env if named else reading.read_env(data)
    dataset = reading.read_dataset(data)
    inspection = _inspect(env, dataset, deadline_seconds, timed=not (resumes or dataset.offline))
    if named.casefold() in registry.algorithms and inspection.spaces.mask_hidden:
        why = f"a registered agent gets a mask only from the {MASK} in a reset's info"
        inspection = _unmasked(inspection, f"{why}. Give it there too")
    if inspection.running_figures and "fresh_envs" not in reading.section_data(data, "eval"):
        inspection = inspection.fault(
            f"{inspection.id}: {inspection.running_figures} keeps running statistics, which differ "
            "in each copy and are no part of the policy, so neither the policy nor its score would "
            "hold elsewhere. Take the wrapper off: Chorus scales observations and rewards itself, "
            "and ships that with the policy. If the policy will meet a new wrapper in every "
            "episode, set eval.fresh_envs=true."
        )
    if earlier is not None and earlier.declared() == inspection.spaces.declared():
        inspection = _with_earlier(inspection, earlier, resumes=resumes)
    if inspection.faults and not resumes:
        raise UsageError(inspection.faults[0])
    described = item_counts.with_room(inspection.spaces, env.max_items)
    return dataclasses.replace(inspection, spaces=critic_keys.marked(described, env))


def _with_earlier(inspection: Inspection, earlier: Spaces, *, resumes: bool) -> Inspection:
    if inspection.spaces.mask_in_info > earlier.mask_in_info:
        if not inspection.spaces.mask_optional:
            return inspection
        inspection = _unmasked(
            inspection, "the weights are from a run without one. Start a run without them"
        )
    if scales.any_unscaled(inspection.spaces) and inspection.spaces.images != earlier.images:
        inspection = inspection.warning(
            "Some observations are far from unit size, and this run takes them for images as they "
            "are. A new run would scale them."
        )
    anew = ["agents", "copies", *["stack", "frames_per_step", "mask_checked"] * (not resumes)]
    kept = msgspec.structs.replace(
        earlier, **{key: getattr(inspection.spaces, key) for key in anew}
    )
    kept = kept if resumes else item_counts.with_room(kept, None, [inspection.spaces])
    return dataclasses.replace(inspection, spaces=kept)


def fit(stated: Layers, inspection: Inspection) -> Resolution:
    return resolver.resolve(task_of(inspection), stated.preset_data, stated.user_data)


def task_of(inspection: Inspection) -> Task:
    # A busy machine must not make an Atari game slow, which would cut its evaluations short.
    slow = not inspection.atari and (inspection.step_seconds or 0) >= SLOW_STEP_SECONDS
    turns = inspection.max_episode_steps or (None if slow else inspection.truncated_after)
    return Task(
        inspection.spaces,
        inspection.id,
        episode_steps=turns and math.ceil(turns / inspection.spaces.agent_count),
        goal=inspection.reward_threshold,
        terminates=inspection.terminates,
        slow=slow,
        step_seconds=inspection.step_seconds,
        atari=inspection.atari,
        users_own=inspection.users_own,
        large_values=inspection.large_values,
        disturbed=inspection.disturbed,
        running_figures=bool(inspection.running_figures),
        may_be_endless=inspection.may_be_endless,
        has_goals=inspection.has_goals,
        competitive=inspection.competitive,
        has_opponent=inspection.has_opponent,
        game_moves=inspection.game_moves,
        info_keys=inspection.info_keys,
        family_defaults=inspection.defaults,
    )


def finish(
    config: Config,
    inspection: Inspection,
    digests: Mapping[str, str],
    deadline_seconds: float,
    *,
    resumes: bool = False,
) -> Experiment:
    _check_kind(config, inspection)
    _check_cost(config, inspection)
    described = inspection.spaces
    if config.eval.env_kwargs and config.env.id:
        held_out = _inspect_evaluation(config, described, deadline_seconds)
        described = item_counts.with_room(
            described, config.env.max_items, [held_out] * (not resumes)
        )
    if (config.stop.env_steps or config.replay.min_size) < config.replay.min_size:
        _log.warning("stop.env_steps is below replay.min_size: the run may end before it trains.")
    if isinstance(rollouts := config.algorithm, RolloutSettings):
        call = rollouts.rollouts * rollouts.rollout_steps
        if (config.stop.env_steps or math.inf) <= call:
            _log.warning(
                "stop.env_steps allows no update, as each training call takes %d steps. Raise it, "
                "or lower algorithm.rollout_steps.",
                call,
            )
    for each in advice.about(config, inspection):
        _log.warning("%s", each)
    return Experiment(config, described, {**digests, **inspection.imports})


def _check_kind(config: Config, inspection: Inspection) -> None:
    if config.env.competitive and not inspection.spaces.agents:
        raise UsageError(
            f"{inspection.id} has one agent, so it cannot be env.competitive. Unset that."
        )
    if config.env.competitive is None and inspection.spaces.agent_count > 1:
        raise UsageError(f"{inspection.id}: {competition.UNDECIDED}")
    if config.replay.hindsight_goals and inspection.complete and not inspection.has_goals:
        raise UsageError(
            f"{' '.join([*inspection.warnings, ''])}replay.hindsight_goals needs an observation "
            "with achieved_goal and desired_goal, and an environment with compute_reward. Set it "
            "to 0."
        )
    if config.archive.uri is not None:
        datasets.check_recordable(inspection.spaces)
    lstm_is_last = (
        getattr(config.algorithm, "lstm_size", 0) and config.algorithm.recipe != "normalized"
    )
    if inspection.spaces.picks_items and lstm_is_last:
        raise UsageError(
            f"With an LSTM, this {config.algorithm.name} cannot pick one of a set's items. Set "
            "algorithm.lstm_size=0, or use dqn with its normalized recipe."
        )


def _check_cost(config: Config, inspection: Inspection) -> None:
    """A key that never comes would count as no cost, and so keep any limit."""
    key, numbers = config.env.cost_key, inspection.info_numbers
    if key and inspection.spaces.agents:
        raise UsageError("A game cannot have a limit on cost. Unset env.cost_key and cost_limit.")
    if key and numbers is not None and key not in numbers:
        advice = f"{suggest(key, numbers)} " if numbers else ""
        raise UsageError(
            f"env.cost_key is {key[:100]!r}, but no step's info had a number there. {advice}"
            "Give the cost at every step, as 0 if there is none."
        )


def _inspect(env: Env, dataset: Dataset, deadline_seconds: float, *, timed: bool) -> Inspection:
    """At the environment, and at the dataset, whose spaces stand in if there is no environment."""
    if dataset.uri is None:
        return probe.probe(env, deadline_seconds, timed=timed)
    uri = uris.check_archive(dataset.uri, "dataset.uri")
    if not env.id:
        recorded = datasets.read_spaces(uri, deadline_seconds, measured=True)
        recorded = msgspec.structs.replace(recorded, mask_checked=True)
        return Inspection("", recorded, None, scales.any_unscaled(recorded), defaults={})
    recorded = datasets.read_spaces(uri, deadline_seconds)
    inspection = probe.probe(env, deadline_seconds, timed=timed)
    if dataset.offline:  # It learns at the same pace in any environment.
        inspection = dataclasses.replace(inspection, step_seconds=None)
    if (
        recorded == recorded.without_text()
        and inspection.spaces != inspection.spaces.without_text()
    ):
        inspection = dataclasses.replace(inspection, spaces=inspection.spaces.without_text())
        inspection = inspection.warning(f"{uri} has no text, so the policy never sees any.")
    inspection = dataclasses.replace(
        inspection, spaces=datasets.padded_alike(inspection.spaces, recorded)
    )
    # The policy obeys an optional mask even if its episodes were recorded without one.
    lacks_mask = inspection.spaces.mask_optional and not recorded.mask_in_info
    datasets.check_fits(
        recorded, inspection.spaces.without_mask() if lacks_mask else inspection.spaces, uri
    )
    if (
        recorded.stack != inspection.spaces.stack
    ):  # Its frames may not overlap as the environment's do.
        inspection = dataclasses.replace(
            inspection, spaces=msgspec.structs.replace(inspection.spaces, stack=None)
        )
    return inspection


def _unmasked(inspection: Inspection, why: str) -> Inspection:
    inspection = dataclasses.replace(inspection, spaces=inspection.spaces.without_mask())
    return inspection.fault(f"{inspection.id} offers an action mask that cannot be applied: {why}.")


def _inspect_evaluation(chosen: Config, spaces: Spaces, deadline_seconds: float) -> Spaces:
    try:
        held_out = probe.probe(factory.for_evaluation(chosen), deadline_seconds)
        spaces.declared().check_same(held_out.spaces.declared(), "that of training")
    except UsageError as error:
        raise UsageError(f"With eval.env_kwargs: {error}") from None
    return held_out.spaces
