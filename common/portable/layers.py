"""Walks through an environment's wrappers. It goes by names, since Gymnasium may be absent."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

_ADDED_BY_MAKE = ("TimeLimit", "OrderEnforcing", "PassiveEnvChecker")
_FIGURES = ("mean", "var", "count")


class Facts(NamedTuple):
    wrapped: bool  # In more than what `gymnasium.make` adds.
    running_figures: list[str]  # The wrappers that keep a mean and a variance, unless frozen.
    old_gym: bool
    has_mask_method: bool
    stacked_frames: int  # By Gymnasium's wrapper, if no other may have changed them since.
    has_reward_method: bool = False
    agents: tuple | None = None  # Of a game: the fields of `spaces.Agents`.
    has_opponent: bool = False
    copies: int | None = None  # If it is one of a vector environment's: how many, or 0 for any.
    has_on_metrics: bool = False


def facts(env: Any) -> Facts:
    layers = list(of(env))
    users = [each for each in layers if type(each).__name__ not in _ADDED_BY_MAKE]
    stacks = is_a(users[0], "gymnasium.wrappers.stateful_observation.FrameStackObservation", 1)
    game = next((each for each in layers if getattr(type(each), "is_game", False)), None)
    vector = vector_in(env)
    inner = vector.wrappers() if vector else []
    return Facts(
        any(is_a(each, "gymnasium.core.Wrapper") for each in users),
        [type(each).__name__ for each in layers[:-1] + inner if _keeps_figures(each)],
        any(getattr(type(each), "is_old_gym", False) for each in layers),
        mask_method(env) is not None,
        users[0].stack_size if stacks and users[0].padding_type == "reset" else 0,
        method(env, "compute_reward") is not None,
        game and (game.names, game.boxed, game.groups),
        bool(game and game.opponent),
        vector and vector.size * vector.fixed,
        method(env, "on_metrics") is not None,
    )


def vector_in(env: Any) -> Any:
    """The `vectors.Vector` of which it is one copy, or None."""
    return next((each.vector for each in of(env) if hasattr(type(each), "is_one_copy")), None)


def of(env: Any) -> Iterator[Any]:
    """From the outside in, through the wrappers of Gymnasium, gym, dm_env and TF-Agents."""
    seen = set()
    while env is not None and id(env) not in seen:
        seen.add(id(env))
        yield env
        attributes = getattr(env, "__dict__", {})
        env = next(
            (attributes[key] for key in ("env", "_env", "_environment") if key in attributes), None
        )


def passes_on(layer: Any) -> bool:
    """Whether it is one of `make`'s or of ours, which neither keep nor change observations."""
    ours = any(each.__module__.startswith(__package__) for each in type(layer).__mro__)
    return ours or type(layer).__name__ in _ADDED_BY_MAKE


def mask_method(env: Any) -> Callable[[], Any] | None:
    """The outermost `action_masks()`, as sb3-contrib has environments offer it."""
    return method(env, "action_masks")


def method(env: Any, name: str) -> Any:
    """The outermost of that name, or None."""
    return next(filter(callable, (getattr(layer, name, None) for layer in of(env))), None)


def is_a(value: Any, name: str, generations: int | None = None) -> bool:
    return name in map(full_name, type(value).__mro__[:generations])


def full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__name__}"


def _keeps_figures(layer: Any) -> bool:
    attributes = getattr(layer, "__dict__", {})
    return attributes.get("_update_running_mean", True) and any(
        all(hasattr(each, name) for name in _FIGURES) for each in attributes.values()
    )
