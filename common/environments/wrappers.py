"""Reads an environment's wrappers, and adds ours, in whichever process it lives."""

from typing import Any

from common.environments.remote import RemoteEnv
from common.portable import habits, layers, views


def facts(env: Any) -> layers.Facts:
    return env.facts if isinstance(env, RemoteEnv) else layers.facts(env)


def habits_of(env: Any) -> list[str]:
    return env.habits() if isinstance(env, RemoteEnv) else habits.noticed(env)


def viewed(env: Any, kind: str, *arguments: Any) -> Any:
    if isinstance(env, RemoteEnv):
        return env.view(kind, *arguments)
    return views.BY_KIND[kind](env, *arguments)


def with_mask(env: Any) -> Any:
    """`env`, with what any `action_masks()` returns in its `info`."""
    return viewed(env, "masked")


def with_separate_generators(env: Any) -> Any:
    """`env`, whose episodes follow from their seeds even if it draws from global generators."""
    return viewed(env, "separate_generators")
