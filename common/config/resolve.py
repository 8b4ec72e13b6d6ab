"""From a task and the settings that were stated to a run's whole config. It is a pure function.

The declared defaults come first, then those for the task, then the preset, and last the user.
A default follows the task and the values of other settings, never whether those were stated.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from common import settings
from common.algorithms import catalogue
from common.algorithms.declaration import Algorithm, Defaults, RolloutSettings, Task
from common.base import limits, registry
from common.base.errors import UsageError
from common.config import (
    Config,
    environment_defaults,
    reading,
    rules,
    task_defaults,
    toml_text,
    unused_keys,
)
from common.config.experiment import Experiment
from common.config.sections import DEFAULT_ENV_STEPS, Stop

Data = Mapping[str, Any]  # Settings by section, unchecked.

_MOST_ROUNDS = 10
_LARGEST_CALL_BYTES = 256 << 20  # The same on every machine, since a config moves between them.
# The defaults that are halved to make a call smaller, and how far. The first is kept the longest.
_FROM_REPLAY = {"algorithm.batch_size": 8, "learner.updates_per_call": 1}
_FROM_ROLLOUTS = {"actor.num_envs": 1, "algorithm.batch_size": 16, "algorithm.rollout_steps": 16}


@dataclasses.dataclass(frozen=True)
class Resolution:
    config: Config
    sources: Mapping[str, str]  # By dotted key: default, task, preset or user, and any reason.
    remark: str  # Why the recipe is not the task's default, if it was not named either.


def resolve(task: Task, preset: Data, user: Data) -> Resolution:
    offline = reading.read_dataset(toml_text.merge(preset, user)).offline
    task = dataclasses.replace(task, offline=offline)
    algorithm, remark = _choose_algorithm(task, preset, user)
    preset = _usable(preset, algorithm, offline=offline)
    stated = toml_text.merge(preset, user)
    stated = toml_text.merge(stated, _decided(task, algorithm, stated))
    config, reasons = _with_defaults(task, stated, _smaller_call(task, stated))
    config = rules.apply(config)

    declared = settings.flattened(reading.declared(algorithm))
    by_user, by_preset = settings.flattened(user), settings.flattened(preset)

    def source(key: str, value: Any) -> str:
        if key in by_user or key in by_preset:
            return "user" if key in by_user else "preset"
        if value == declared.get(key) and key != "algorithm.recipe":
            return "default"
        return f"task: {reasons[key]}" if reasons.get(key) else "task"

    values = settings.flattened(config.to_data())
    return Resolution(config, {key: source(key, value) for key, value in values.items()}, remark)


def _choose_algorithm(task: Task, preset: Data, user: Data) -> tuple[Algorithm, str]:
    """The only choice that depends on which settings the user gave."""
    by_user = reading.section_data(user, "algorithm")
    stated = {**reading.section_data(preset, "algorithm"), **by_user}
    name = reading.read_name(stated) or catalogue.default_name(task.spaces, offline=task.offline)
    algorithm, remark = catalogue.default_recipe(name, task), ""
    if "recipe" in stated:
        algorithm = reading.algorithm_in({**stated, "name": name})
    elif algorithm.recipe not in ("", catalogue.CLASSIC):
        lacking = sorted(by_user.keys() - settings.fields(algorithm.settings).keys())
        # A user's network may count on raw observations, and on when it is in training mode.
        if str(stated.get("network", "auto")).strip() not in registry.BUILT_IN_NETWORKS:
            remark = "which suits a network of your own"
        elif lacking:
            remark = f"because {algorithm.recipe} has no algorithm.{lacking[0]}"
        if remark:
            algorithm = catalogue.recipes(name)[catalogue.CLASSIC]
            remark = f"The run has the classic recipe, {remark}. algorithm.recipe chooses one."
    catalogue.check_fits(algorithm, task.spaces)
    if algorithm.needs_dataset and reading.read_dataset(toml_text.merge(preset, user)).uri is None:
        raise UsageError(f"{name} learns from recorded episodes. Set dataset.uri to an archive.")
    return algorithm, remark


def _usable(preset: Data, algorithm: Algorithm, *, offline: bool) -> dict[str, Any]:
    """A preset is Chorus's own, so what this run cannot use of it is left out."""
    keys = reading.types(algorithm.settings, offline=offline)
    return settings.nested({k: v for k, v in settings.flattened(preset).items() if k in keys})


def _decided(task: Task, algorithm: Algorithm, stated: Data) -> dict[str, Any]:
    """The names, and the settings whose `none` asks Chorus to find out."""
    names = {"algorithm.name": algorithm.name, "env.id": task.id}
    names |= {"algorithm.recipe": algorithm.recipe} if algorithm.recipe else {}
    config = reading.read_sections(toml_text.merge(stated, settings.nested(names)))
    facts = {
        "env.slow": task.slow,
        "env.isolated": task.disturbed,
        "env.competitive": task.competitive if task.spaces.agents else None,
        "eval.fresh_envs": task.running_figures,
    }
    values = config.values()
    decided: Defaults = {key: fact for key, fact in facts.items() if values[key] is None}
    if keys := _info_keys(task, config):
        decided["env.info_keys"] = keys
    if task.spaces.copies:
        asked = reading.section_data(stated, "actor").get("num_envs")
        decided["actor.num_envs"] = environment_defaults.for_fixed_copies(task, asked)
    usual_stop = Stop(env_steps=DEFAULT_ENV_STEPS, eval_return=task.goal)
    # The conditions are one setting: a limit that the user gives is the run's only one.
    if not task.offline and not any(
        getattr(config.stop, key) is not None or getattr(usual_stop, key) is not None
        for key in reading.section_data(stated, "stop")
    ):
        decided |= {"stop.env_steps": usual_stop.env_steps, "stop.eval_return": task.goal}
    return settings.nested(names | decided)


def _info_keys(task: Task, config: Config) -> list[str]:
    """The stated ones, and those of the task. Places are left for eval.best_by and a cost."""
    stated = config.env.info_keys
    more = [k for k in task.info_keys if k not in stated and len(k) <= limits.INFO_KEY_CHARACTERS]
    return [
        *stated,
        *more[: max(limits.INFO_KEYS - 1 - bool(config.env.cost_key) - len(stated), 0)],
    ]


def _with_defaults(task: Task, stated: Data, sizes: Defaults) -> tuple[Config, dict[str, str]]:
    """Defaults may follow other defaults, so they are laid again until none changes.

    It also returns the reason for each. `sizes` replace the usual defaults.
    """
    config = reading.read_sections(stated)
    declared = settings.flattened(reading.declared(catalogue.of(config.algorithm)))
    unused = unused_keys(type(config.algorithm), offline=task.offline)
    task = dataclasses.replace(
        task,
        slow=bool(config.env.slow),
        competitive=config.env.competitive,
        copies=config.actor.num_envs,
        accelerated=config.learner.accelerated,
        budget=config.stop.likely_steps(task.episode_steps, slow=bool(config.env.slow)),
        counts_steps=config.stop.counts_steps,
    )
    previous: Defaults | None = None
    for _ in range(_MOST_ROUNDS):
        defaults: Defaults = {}
        reasons: dict[str, str] = {}
        for reason, layer in [*task_defaults.layers(task, config), ("a smaller call", sizes)]:
            defaults |= layer
            reasons |= dict.fromkeys(layer, reason)
        defaults |= task_defaults.within_replay(declared | defaults, config)
        if defaults == previous:
            return config, reasons
        usable = settings.nested({k: v for k, v in defaults.items() if k not in unused})
        config, previous = reading.read_sections(toml_text.merge(usable, stated)), defaults
    raise AssertionError(f"The defaults of {config.algorithm.name} follow each other in a circle.")


def _smaller_call(task: Task, stated: Data) -> Defaults:
    """Lower defaults, where the usual ones would make a training call too large."""

    def too_large(config: Config) -> bool:
        size: float = Experiment(config, task.spaces, {}).call_bytes
        if isinstance(config.algorithm, RolloutSettings):  # The queue holds a round of all copies.
            enough = config.algorithm.enough_rollouts(config.actor.num_envs)
            size *= max(1, enough / config.sequences_per_call)
        return size > _LARGEST_CALL_BYTES

    config, _ = _with_defaults(task, stated, {})
    if not too_large(config):
        return {}
    usual, taken = config.values(), settings.flattened(stated)
    floors = _FROM_ROLLOUTS if config.algorithm.on_policy else _FROM_REPLAY
    floors = {key: least for key, least in floors.items() if key not in taken}
    if "algorithm.batch_size" in floors and not config.algorithm.on_policy:
        floors["algorithm.batch_size"] = max(8, config.replay.sequences_per_item)
    sizes = {key: min(usual[key], least) for key, least in floors.items()}
    for key, least in floors.items():
        sizes[key] = usual[key]
        while sizes[key] // 2 >= least and too_large(_with_defaults(task, stated, sizes)[0]):
            sizes[key] //= 2
    return {key: value for key, value in sizes.items() if value != usual[key]}
