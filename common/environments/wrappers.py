"""Looking through an environment's wrappers, and adding ours, in whichever process it lives."""

from typing import Any

from common.bare import layers, wrappers
from common.environments.remote import RemoteEnv


def facts(env: Any) -> layers.Facts:
    return env.facts if isinstance(env, RemoteEnv) else layers.facts(env)


def with_mask(env: Any) -> Any:
    """`env`, with what any `action_masks()` returns in its `info`."""
    return env.view("masked") if isinstance(env, RemoteEnv) else wrappers.with_mask(env)


def with_own_generators(env: Any) -> Any:
    """`env`, whose episodes follow from their seeds even if it draws from global generators."""
    return env.view("own_generators") if isinstance(env, RemoteEnv) else wrappers.OwnGenerators(env)
