"""What `import chorus` gives the user's code in a worker of another Python."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..base.errors import ChorusError, UsageError
from . import rules

__all__ = ["ChorusError", "register_algorithm", "register_environment", "register_network"]
__all__ += ["register_rule"]


class Registered(NamedTuple):
    make: Callable[..., Any]
    max_episode_steps: int | None
    reward_threshold: float | None


environments: dict[str, Registered] = {}


def check(name: Any, make: Any, kind: str) -> None:
    if not isinstance(name, str) or not name or ":" in name or not callable(make):
        raise UsageError(
            f"register_{kind} takes a name without a colon, and then a function or class that "
            f"makes the {kind}."
        )


def register_environment(
    name: str,
    make: Callable[..., Any],
    *,
    max_episode_steps: int | None = None,
    reward_threshold: float | None = None,
) -> None:
    check(name, make, "environment")
    environments[name] = Registered(make, max_episode_steps, reward_threshold)


def register_network(*_: Any, **__: Any) -> None:
    """A file that calls it also runs in Chorus's own interpreter."""


register_algorithm = register_network
register_rule = rules.register


def __getattr__(name: str) -> Any:
    raise AttributeError(
        f"chorus.{name} cannot be used in the interpreter of the environments, which has only "
        "chorus.register_*. If this file is also a script, put its run under "
        '`if __name__ == "__main__":`'
    )
