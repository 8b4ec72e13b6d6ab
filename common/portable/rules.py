"""The user's hand-written policies, run in whichever process their code was loaded in."""

import inspect
import random
import traceback
from collections.abc import Callable
from typing import Any

from ..base.errors import UsageError
from . import generators, redaction

RANDOM = "random"
_RESERVED = ("best", "latest", RANDOM)

# Like the registries of environments, these belong to the process.
registered: dict[str, Callable[..., Any]] = {}
_episode: Any = None


def register(name: str, act: Callable[..., Any]) -> None:
    if not isinstance(name, str) or not name.strip() or "/" in name or not callable(act):
        raise UsageError(
            "register_rule takes a name without a slash, and then a function from an observation "
            "to an action."
        )
    if name.strip().lower() in _RESERVED or name.strip().isdecimal():
        raise UsageError(f"--policy={name} has a meaning already. Give the rule another name.")
    registered[name] = act


def names() -> list[str]:
    return list(registered)


def start_episode(name: str, seed: int) -> None:
    global _episode
    _episode = _Episode(name, seed)


def act(observation: Any, extras: dict[str, Any]) -> Any:
    """The rule gets those `extras` that it has a parameter for."""
    return _episode.act(observation, extras)


class _Episode:
    def __init__(self, name: str, seed: int) -> None:
        self._name, self._act, self._seeds = name, registered[name], random.Random(seed)
        try:
            self._parameters = set(list(inspect.signature(self._act).parameters)[1:])
        except ValueError:  # Some built-in functions have no signature.
            self._parameters = set()
        self._reseed()
        if callable(reset := getattr(self._act, "reset", None)):
            try:
                reset()
            except Exception as error:
                raise self._failure(error, "Its reset() takes no arguments.") from None

    def act(self, observation: Any, extras: dict[str, Any]) -> Any:
        self._reseed()
        try:
            return self._act(observation, **{k: extras[k] for k in self._parameters & set(extras)})
        except (Exception, SystemExit) as error:
            usage = "A rule takes an observation, and may also take action_mask and agent."
            raise self._failure(error, usage, f" It was given {brief(observation)}.") from None

    def _reseed(self) -> None:
        """Each step puts the environment's own states back in the process's generators.

        From those, a rule would draw the same numbers every time, or the environment's next.
        """
        generators.seed(self._seeds.getrandbits(32))

    def _failure(self, error: BaseException, usage: str, context: str = "") -> UsageError:
        """`usage` is for an error in the call itself."""
        cause = redaction.clean(f"{type(error).__name__}: {error}")[:300].rstrip(".: ")
        frames = traceback.extract_tb(error.__traceback__)[1:]
        if not frames:
            return UsageError(f"The rule {self._name} could not be called ({cause}). {usage}")
        last = [each for each in frames if each.filename == frames[0].filename][-1]
        return UsageError(
            f"The rule {self._name} raised {cause} ({last.filename}, line {last.lineno}).{context}"
        )


def brief(value: Any) -> str:
    text = " ".join(repr(value).split())
    return text if len(text) <= 200 else f"{text[:200]}..."
