"""Names for the user's own environments, networks and agents, so that a config can pick them."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium

from common.algorithms import _registered
from common.base import registry
from common.base.errors import UsageError
from common.environments import adapters

# A user's agent may have had any later built-in's name first, and so takes its place.
_RESERVED_ALGORITHMS = ("dqn", "ppo", "random", "sac")

# Each call so far, by what it named, so that `train` can repeat it in the run's own processes.
calls: dict[tuple[str, str], Callable[[], None]] = {}


def register_environment(
    name: str,
    make: Callable[..., Any],
    *,
    max_episode_steps: int | None = None,
    reward_threshold: float | None = None,
) -> None:
    """`make(**env.kwargs)` returns a Gymnasium, gym, dm_env or TF-Agents Python environment."""
    _check(name, make, "environment")
    takes = inspect.signature(make).parameters

    @functools.wraps(make, updated=())
    def entry_point(**kwargs: Any) -> gymnasium.Env:
        if "render_mode" not in takes:
            kwargs.pop("render_mode", None)
        return adapters.adapt(make(**kwargs))

    gymnasium.registry.pop(name, None)
    limits: dict = {"max_episode_steps": max_episode_steps, "reward_threshold": reward_threshold}
    gymnasium.register(name, entry_point, **limits)
    calls["environment", name] = functools.partial(register_environment, name, make, **limits)


def register_network(name: str, make: Callable[[Any], Any]) -> None:
    """`make(observation_spec)` returns a new Keras layer, from observations to features."""
    _check(name, make, "network", registry.BUILT_IN_NETWORKS)
    registry.networks[name] = make
    calls["network", name] = functools.partial(register_network, name, make)


def register_algorithm(
    name: str, make: _registered.Build, *, defaults: Mapping[str, Mapping[str, Any]] | None = None
) -> None:
    """`make(time_step_spec, action_spec, train_step, settings)` returns a new TF-Agents agent.

    `defaults` holds its own config defaults, by section.
    """
    _check(name, make, "algorithm", _RESERVED_ALGORITHMS)
    key = name.casefold()
    registry.algorithms[key] = _registered.as_algorithm(key, make, defaults or {})
    calls["algorithm", key] = functools.partial(register_algorithm, name, make, defaults=defaults)


def _check(name: Any, make: Any, kind: str, taken: Any = ()) -> None:
    if not isinstance(name, str) or not name or ":" in name or not callable(make):
        raise UsageError(
            f"register_{kind} takes a name without a colon, and then a function or class that "
            f"makes the {kind}."
        )
    if name.casefold() in taken:
        raise UsageError(f"Chorus has its own {kind} named {name!r}. Give yours another name.")
