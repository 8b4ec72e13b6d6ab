"""What a user should hear of how their environment and their settings fit together."""

from collections.abc import Set

from common import algorithms
from common.algorithms import _recipes
from common.base import registry
from common.config import Config
from common.environments import scales
from common.environments.inspection import Inspection
from common.spaces import Box


def about(config: Config, found: Inspection) -> list[str]:
    return [
        *found.warnings,
        *found.faults,
        *about_copies(config, found),
        *_about_networks(config, found),
    ]


def about_recipe(config: Config, given: Set[str]) -> str:
    """Why the recipe is not the usual one, if it is for one of the `given` keys of `algorithm`."""
    keys = sorted(given & _recipes.TUNE_CLASSIC)
    keys += ["network"] * (config.algorithm.network not in registry.BUILT_IN_NETWORKS)
    if _recipes.recipe_of(config.algorithm) != "classic" or "recipe" in given or not keys:
        return ""
    return (
        f"The run has the classic recipe, for which algorithm.{keys[0]} was made. "
        "Set algorithm.recipe to choose for yourself."
    )


def about_copies(config: Config, found: Inspection) -> list[str]:
    lines = []
    if found.disturbed and config.env.isolated:
        lines.append(
            f"Copies of {found.id} in one process disturb each other, so each gets a process of "
            "its own. That is slower; keep its state in the instance to avoid it."
        )
    if found.running_figures:
        scores = (
            "Each episode is scored in a new environment, as the policy would meet it elsewhere, "
            "so scores may be far below those of training"
            if config.eval.fresh_envs
            else "With eval.fresh_envs=false, scores are not what the policy will earn elsewhere"
        )
        lines.append(
            f"{found.id}: {found.running_figures} keeps running figures, which differ in each "
            f"copy and are no part of the policy. {scores}. Take the wrapper off, and set "
            "algorithm.normalize_observations=true: those figures ship with the policy."
        )
    return lines


def _about_networks(config: Config, found: Inspection) -> list[str]:
    own, lines = config.algorithm, []
    algorithm = algorithms.get(own.name)
    if scales.any_unscaled(found.spaces) and not own.normalize_observations:
        fix = "Scale them in the environment"
        fix += (
            ""
            if algorithm.foreign
            else ", or set algorithm.normalize_observations=true in a new run"
        )
        lines.append(f"Some observations are far from unit size, and nothing scales them. {fix}.")
    lines += [
        f"algorithm.{key} has no effect with the {_recipes.recipe_of(own)} recipe. Leave it out, "
        "or set another algorithm.recipe in a new run."
        for key in _recipes.ignored(own)
    ]
    if algorithm.values_actions and isinstance(found.spaces.action, Box) and not own.hidden_sizes:
        lines.append(
            f"With no hidden layers, {own.name}'s critic would be linear in the action. It has "
            f"algorithm.critic_hidden_sizes={list(own.critic_hidden_sizes)}."
            if own.critic_hidden_sizes
            else f"{own.name}'s critic is linear in the action, so the policy can learn only the "
            "extremes. Set algorithm.critic_hidden_sizes=[128,128] in a new run."
        )
    return lines
