"""The ways in which a command ends early, each with its exit status."""

import difflib
from collections.abc import Iterable


class ChorusError(Exception):
    """A failure whose message names the cause and the fix. It is shown without a traceback."""

    exit_status = 1


class UsageError(ChorusError):
    """A wrong flag or config: Chorus refuses it, and does not try again."""

    exit_status = 2


class Unavailable(UsageError):
    """Something is busy or not there yet. A person is told at once; a scheduler may try again."""

    exit_status = 1


class GaveUp(ChorusError):
    """The run has failed, or a deadline has passed: restarting this process cannot help."""


class MalformedMessage(ChorusError):
    """Something read from the server is not what a Chorus process writes."""


class Stopped(BaseException):
    """A signal asked this process to stop. Like KeyboardInterrupt, it passes `except Exception`."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to `name`, or all of them if none is near."""
    by_folded = {option.casefold(): option for option in valid}
    near = difflib.get_close_matches(name.casefold()[:200], by_folded, n=1, cutoff=0.6)
    if near:
        return f"Did you mean {by_folded[near[0]]}?"
    return f"Choose from: {', '.join(sorted(by_folded.values()))}."
