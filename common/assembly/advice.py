"""What a user should hear of how their environment and their settings fit together."""

from common import settings
from common.algorithms import catalogue
from common.config import Config
from common.environments import scales
from common.environments.inspection import Inspection
from common.spaces import Box


def about(config: Config, inspection: Inspection) -> list[str]:
    return [
        *inspection.warnings,
        *inspection.faults,
        *about_copies(config, inspection),
        *_about_a_curriculum(config, inspection),
        *_about_networks(config, inspection),
    ]


def _about_a_curriculum(config: Config, inspection: Inspection) -> list[str]:
    if not (inspection.has_curriculum and config.eval.episodes) or config.eval.env_kwargs:
        return []
    return [
        f"{inspection.id} has an on_metrics, which evaluations never call, so they play it as its "
        "constructor makes it. If that is not the level that counts, set eval.env_kwargs."
    ]


def about_copies(config: Config, inspection: Inspection) -> list[str]:
    lines = []
    if inspection.disturbed and config.env.isolated:
        lines.append(
            f"Copies of {inspection.id} in one process disturb each other, so each gets a "
            "process of its own. That is slower; keep its state in the instance to avoid it."
        )
    if inspection.running_figures:
        scores = (
            "Each episode is scored in a new environment, as the policy would meet it elsewhere, "
            "so scores may be far below those of training"
            if config.eval.fresh_envs
            else "With eval.fresh_envs=false, scores are not what the policy will earn elsewhere"
        )
        lines.append(
            f"{inspection.id}: {inspection.running_figures} keeps running figures, which "
            f"differ in each copy and are no part of the policy. {scores}. Take the wrapper "
            "off, and set algorithm.normalize_observations=true: those figures ship with the "
            "policy."
        )
    return lines


def _about_networks(config: Config, inspection: Inspection) -> list[str]:
    chosen, lines = config.algorithm, []
    algorithm, has = catalogue.of(chosen), settings.fields(chosen)
    unscaled = "normalize_observations" in has and not chosen.normalize_observations
    if scales.any_unscaled(inspection.spaces) and unscaled:
        fix = "Scale them in the environment"
        fix += (
            ""
            if algorithm.registered
            else ", or set algorithm.normalize_observations=true in a new run"
        )
        lines.append(f"Some observations are far from unit size, and nothing scales them. {fix}.")
    has_critic = "critic_hidden_sizes" in has and not algorithm.registered
    if has_critic and isinstance(inspection.spaces.action, Box) and not chosen.hidden_sizes:
        lines.append(
            f"With no hidden layers, {chosen.name}'s critic would be linear in the action. It has "
            f"algorithm.critic_hidden_sizes={list(chosen.critic_hidden_sizes)}."
            if chosen.critic_hidden_sizes
            else f"{chosen.name}'s critic is linear in the action, so the policy can learn only "
            "the extremes. Set algorithm.critic_hidden_sizes=[128,128] in a new run."
        )
    return lines
