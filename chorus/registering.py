"""Names for the user's own environments, networks, agents and rules."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium

from common.algorithms import catalogue
from common.base import registry
from common.base.errors import UsageError
from common.environments import adapters
from common.portable import registries, rules, stub

# A user's agent may have had any later built-in's name first, and so takes its place.
_RESERVED_ALGORITHMS = ("dqn", "ppo", "random", "sac")

# Each call so far, by its kind and name, so that it can be repeated in a run's own processes.
calls: dict[tuple[str, str], Callable[[], None]] = {}


def register_environment(
    name: str,
    make: Callable[..., Any],
    *,
    max_episode_steps: int | None = None,
    reward_threshold: float | None = None,
) -> None:
    """Gives an environment an id, by which `--env` and `train` can name it.

    Args:
        name: The id, such as `"MyEnv-v0"`.
        make: A class or function. `make(**env.kwargs)` returns a Gymnasium, gym, dm_env,
            PettingZoo or TF-Agents Python environment, or a Gymnasium `VectorEnv`. For that, it
            may take `num_envs`.
        max_episode_steps: Episodes are cut off after this many steps.
        reward_threshold: A run with no other stop condition ends as solved at this return.
    """
    stub.check(name, make, "environment")

    @functools.wraps(make, updated=())
    def entry_point(**kwargs: Any) -> gymnasium.Env:
        return adapters.adapt(registries.call_registered(make, kwargs))

    gymnasium.registry.pop(name, None)
    limits: dict = {"max_episode_steps": max_episode_steps, "reward_threshold": reward_threshold}
    gymnasium.register(name, entry_point, **limits)
    calls["environment", name] = functools.partial(register_environment, name, make, **limits)


def register_network(name: str, make: Callable[[Any], Any]) -> None:
    """Gives a network a name, which the setting `algorithm.network` can pick.

    Args:
        name: Any name but those of the built-in networks.
        make: `make(observation_spec)` returns a new Keras layer, from observations to features.
    """
    _check(name, make, "network", registry.BUILT_IN_NETWORKS)
    registry.networks[name] = make
    calls["network", name] = functools.partial(register_network, name, make)


def register_algorithm(
    name: str, make: Callable[..., Any], *, defaults: Mapping[str, Mapping[str, Any]] | None = None
) -> None:
    """Gives a TF-Agents agent a name, which `--algorithm` and `train` can pick.

    Args:
        name: Any name but `dqn`, `ppo`, `random` and `sac`.
        make: `make(time_step_spec, action_spec, train_step, settings)` returns a new agent.
        defaults: The agent's own defaults for settings, by section.
    """
    _check(name, make, "algorithm", _RESERVED_ALGORITHMS)
    key = name.casefold()
    catalogue.register(key, make, defaults or {})
    calls["algorithm", key] = functools.partial(register_algorithm, name, make, defaults=defaults)


def register_rule(name: str, act: Callable[..., Any]) -> None:
    """Gives a hand-written policy a name, which `--policy` and `chorus compare` can pick.

    A rule plays one episode at a time, so it may remember its earlier steps. If it has a `reset()`
    method, that is called before each episode.

    Args:
        name: Any name without a slash, but `best`, `latest`, `random` or a number.
        act: `act(observation)` returns the action, both as the environment has them. If it has a
            parameter named `action_mask`, that gets the mask as one row of booleans. In a game,
            one named `agent` gets the name of the agent that acts.
    """
    rules.register(name, act)


def _check(name: Any, make: Any, kind: str, taken: Any) -> None:
    stub.check(name, make, kind)
    if name.casefold() in taken:
        raise UsageError(f"Chorus has its own {kind} named {name!r}. Give yours another name.")
