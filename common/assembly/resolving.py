"""Checks the settings given, looks at the environment, and fills in what depends on it."""

import dataclasses
import logging
import math
from collections.abc import Mapping
from typing import Any

import msgspec

from common import algorithms, settings
from common.assembly import advice, datasets, defaults, memory
from common.base import limits, uris
from common.base.errors import UsageError
from common.config import Config, reading, toml_text
from common.config.experiment import Experiment
from common.config.sections import Dataset, Env, Eval, Learner, Replay, Stop
from common.environments import competition, factory, probe, scales
from common.environments.inspection import Inspection
from common.spaces import MASK, Spaces

_log = logging.getLogger(__name__)

DEFAULT_ENV_STEPS = 1_000_000
_STEPS_A_SECOND, _SLOW_STEPS_A_SECOND = 3000, 300  # Rough figures for ppo on two cores.


def resolve(
    data: Mapping[str, Any],
    digests: Mapping[str, str],
    deadline_seconds: float,
    earlier: Spaces | None = None,
) -> Experiment:
    """Checks the settings, looks at the environment once, and fills in what depends on it.

    `earlier` are the spaces of a run whose weights this one takes.
    """
    found = look(data, deadline_seconds, earlier)
    config = fit(data, found)
    if line := advice.about_recipe(config, reading.section_data(data, "algorithm").keys()):
        _log.info("%s", line)
    return finish(config, found, digests, deadline_seconds)


def look(
    data: Mapping[str, Any],
    deadline_seconds: float,
    earlier: Spaces | None = None,
    *,
    resumes: bool = False,
) -> Inspection:
    """A run that `resumes` keeps more of its `earlier` spaces than one that only takes weights.

    It also goes on in spite of the environment's faults, for which a new run is refused.
    """
    named = reading.section_data(data, "algorithm").get("name")
    # Each setting is checked first, since making an environment may be slow. How they fit
    # together depends on the defaults that the environment brings.
    env = reading.read_sections(data).env if named else reading.read_env(data)
    found = _look(env, reading.read_dataset(data), deadline_seconds, timed=_is_timed(data))
    if named and algorithms.get(named).foreign and found.spaces.mask_hidden:
        why = f"a registered agent gets a mask only from the {MASK} in a reset's info"
        found = _unmasked(found, f"{why}. Give it there too")
    if found.running_figures and "fresh_envs" not in reading.section_data(data, "eval"):
        found = found.fault(
            f"{found.id}: {found.running_figures} keeps running statistics, which differ in each "
            "copy and are no part of the policy, so neither the policy nor its score would hold "
            "elsewhere. Take the wrapper off: Chorus scales observations and rewards itself, and "
            "ships that with the policy. If the policy will meet a new wrapper in every episode, "
            "set eval.fresh_envs=true."
        )
    if earlier is not None and earlier.declared() == found.spaces.declared():
        found = _with_earlier(found, earlier, resumes=resumes)
    if found.faults and not resumes:
        raise UsageError(found.faults[0])
    return found


def _with_earlier(found: Inspection, earlier: Spaces, *, resumes: bool) -> Inspection:
    if found.spaces.mask_in_info > earlier.mask_in_info:
        if not found.spaces.mask_optional:
            return found
        found = _unmasked(found, "the weights are from a run without one. Start a run without them")
    if scales.any_unscaled(found.spaces) and found.spaces.images != earlier.images:
        found = found.warning(
            "Some observations are far from unit size, and this run takes them for images as they "
            "are. A new run would scale them."
        )
    anew = ("agents",) if resumes else ("agents", "stack", "frames_per_step", "mask_checked")
    kept = msgspec.structs.replace(earlier, **{key: getattr(found.spaces, key) for key in anew})
    return dataclasses.replace(found, spaces=kept)


def fit(data: Mapping[str, Any], found: Inspection) -> Config:
    """The config that `data` makes, with the defaults that suit what was `found`."""
    spaces, dataset = found.spaces, reading.read_dataset(data)
    given = reading.section_data(data, "algorithm")
    timed = _is_timed(data) and not found.atari  # A busy machine must not cut its games short.
    measured = timed and (found.step_seconds or 0) >= defaults.SLOW_STEP_SECONDS
    slow = bool(reading.read_env(data).slow or measured)
    algorithm = given.get("name") or algorithms.default_for(spaces, offline=dataset.offline)
    algorithms.get(algorithm).check_fits(spaces)
    if algorithms.get(algorithm).needs_dataset and dataset.uri is None:
        raise UsageError(
            f"{algorithm} learns from recorded episodes. Set dataset.uri to an archive."
        )
    isolated = bool(reading.read_env(data).isolated or found.disturbed)
    fresh = settings.read_section(Eval, "eval", reading.section_data(data, "eval")).fresh_envs
    settled: dict[str, Any] = {
        "env": {"id": found.id, "slow": slow, "isolated": isolated},
        "eval": {"fresh_envs": bool(found.running_figures) if fresh is None else fresh},
        "algorithm": {"name": algorithm},
    }
    settled["env"] |= _of_its_kind(reading.read_env(data), found)
    if not reading.section_data(data, "stop") and not dataset.offline:
        settled["stop"] = {"env_steps": DEFAULT_ENV_STEPS, "eval_return": found.reward_threshold}
    stop = settings.read_section(Stop, "stop", reading.section_data(data, "stop"))
    learner = settings.read_section(Learner, "learner", reading.section_data(data, "learner"))
    of_replay = reading.section_data(data, "replay")
    replay = settings.read_section(Replay, "replay", of_replay)
    turns = found.max_episode_steps or (None if slow else found.truncated_after)
    task = algorithms.Task(
        spaces,
        slow=slow,
        large_images=defaults.has_large_images(spaces),
        episode_steps=turns and math.ceil(turns / spaces.agent_count),
        budget=stop.env_steps or DEFAULT_ENV_STEPS,
        updates=stop.train_steps,
        offline=dataset.offline,
        accelerated=learner.accelerated,
        given=frozenset(given),
        has_goals=found.has_goals and not dataset.offline,
        atari=found.atari,
        competitive=bool(settled["env"].get("competitive")),
        has_opponent=found.has_opponent,
        game_moves=found.game_moves,
        likely_steps=_likely_steps(stop, slow=slow),
        samples_a_step=replay.samples_per_insert if "samples_per_insert" in of_replay else None,
    )
    merged = defaults.fitted(
        algorithm,
        task,
        data,
        isolated=isolated,
        users_own=found.users_own,
        large_values=found.large_values,
    )
    # Stock clients read and write whole observations.
    once = {"replay": {"frames_once": spaces.frame is not None and not replay.for_stock_clients}}
    for layer in (once, found.defaults, data, settled):
        merged = toml_text.merge(merged, layer)
    return memory.with_bounded_call(merged, data, spaces)


def finish(
    config: Config, found: Inspection, digests: Mapping[str, str], deadline_seconds: float
) -> Experiment:
    _check_kind(config, found)
    if config.eval.env_kwargs and config.env.id:
        _check_evaluation(config, found.spaces, deadline_seconds)
    if (config.stop.env_steps or config.replay.min_size) < config.replay.min_size:
        _log.warning("stop.env_steps is below replay.min_size: the run may end before it trains.")
    for each in advice.about(config, found):
        _log.warning("%s", each)
    return Experiment(config, found.spaces, {**digests, **found.imports})


def _likely_steps(stop: Stop, *, slow: bool) -> int | None:
    rate = _SLOW_STEPS_A_SECOND if slow else _STEPS_A_SECOND
    limits = [each for each in (stop.env_steps, stop.seconds and stop.seconds * rate) if each]
    return math.ceil(min(*limits, 2**53)) if limits else None


def _of_its_kind(env: Env, found: Inspection) -> dict[str, Any]:
    """The `env` settings of a game, or of a task with goals. One key is left for eval.best_by."""
    more = [
        key
        for key in found.info_keys
        if key not in env.info_keys and len(key) <= limits.INFO_KEY_CHARACTERS
    ]
    room = max(limits.INFO_KEYS - 1 - len(env.info_keys), 0)
    own: dict[str, Any] = {"info_keys": [*env.info_keys, *more[:room]]}
    if found.spaces.agents:
        own["competitive"] = found.competitive if env.competitive is None else env.competitive
    return own


def _check_kind(config: Config, found: Inspection) -> None:
    if config.env.competitive and not found.spaces.agents:
        raise UsageError(f"{found.id} has one agent, so it cannot be env.competitive. Unset that.")
    if config.env.competitive is None and found.spaces.agent_count > 1:
        raise UsageError(f"{found.id}: {competition.UNDECIDED}")
    if config.replay.hindsight_goals and found.complete and not found.has_goals:
        raise UsageError(
            f"{' '.join([*found.warnings, ''])}replay.hindsight_goals needs an observation with "
            "achieved_goal and desired_goal, and an environment with compute_reward. Set it to 0."
        )
    if config.archive.uri is not None:
        datasets.check_recordable(found.spaces)


def _is_timed(data: Mapping[str, Any]) -> bool:
    undecided = reading.read_env(data).slow is None and not reading.read_dataset(data).offline
    return undecided and "num_envs" not in reading.section_data(data, "actor")


def _look(env: Env, dataset: Dataset, deadline_seconds: float, *, timed: bool) -> Inspection:
    """At the environment, and at the dataset, whose spaces stand in if there is no environment."""
    if dataset.uri is None:
        return probe.probe(env, deadline_seconds, timed=timed)
    uri = uris.check_archive(dataset.uri, "dataset.uri")
    if not env.id:
        recorded = datasets.read_spaces(uri, deadline_seconds, measured=True)
        recorded = msgspec.structs.replace(recorded, mask_checked=True)
        return Inspection("", recorded, None, scales.any_unscaled(recorded), defaults={})
    recorded = datasets.read_spaces(uri, deadline_seconds)
    found = probe.probe(env, deadline_seconds, timed=timed)
    # The policy obeys an optional mask even if its episodes were recorded without one.
    lacks_mask = found.spaces.mask_optional and not recorded.mask_in_info
    datasets.check_fits(recorded, found.spaces.without_mask() if lacks_mask else found.spaces, uri)
    if recorded.stack != found.spaces.stack:  # Its frames may not overlap as the environment's do.
        found = dataclasses.replace(found, spaces=msgspec.structs.replace(found.spaces, stack=None))
    return found


def _unmasked(found: Inspection, why: str) -> Inspection:
    found = dataclasses.replace(found, spaces=found.spaces.without_mask())
    return found.fault(f"{found.id} offers an action mask that cannot be applied: {why}.")


def _check_evaluation(chosen: Config, spaces: Spaces, deadline_seconds: float) -> None:
    try:
        held_out = probe.probe(factory.for_evaluation(chosen), deadline_seconds)
        spaces.declared().check_same(held_out.spaces.declared(), "that of training")
    except UsageError as error:
        raise UsageError(f"With eval.env_kwargs: {error}") from None
