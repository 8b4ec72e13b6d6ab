"""What the processes tell each other beside experience and weights, as typed JSON.

All of it may come from a server that admits anyone: it is bounded, checked, and only ever data.
"""

import math
from typing import Annotated, Literal, NamedTuple, TypeVar

import msgspec

from common.base import limits
from common.base.errors import GaveUp, MalformedMessage
from common.config.stored import ExperimentRecord

PROTOCOL = 1
REPLAY_SERVER = "replay server"  # As warnings name it. The launcher knows them by that.

T = TypeVar("T")
Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
Amount = Annotated[float, msgspec.Meta(ge=-1e100, le=1e100)]
Priority = Annotated[float, msgspec.Meta(gt=0, le=1e39)]
Token = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{0,32}\Z")]
Role = Literal["collect", "evaluate"]
# finishing: no more training, but the last weights await evaluation. paused: the learner left.
RunStatus = Literal["running", "finishing", "paused", "finished", "failed"]
Phase = Literal["environment", "policy", "write", "wait"]


class Addresses(NamedTuple):
    replay: str
    variables: str | None = None  # If the weights have a server of their own.


class Description(msgspec.Struct, frozen=True):
    """Written once by the server, each time it starts."""

    experiment: ExperimentRecord
    run_id: Token  # Whose experience the table was restored with; empty if it began empty.
    starts: Count  # How often this server had started before.
    restored_items: Count  # Where the table's count of inserts began.


class RunState(msgspec.Struct, frozen=True):
    """The learner's heartbeat."""

    run_id: Token
    learner: Token  # The process that holds the run.
    claim: Count  # Grows with each takeover; the higher claim wins.
    status: RunStatus
    env_steps: Count
    train_steps: Count
    evaluated_env_steps: Count
    failure: str = ""
    weights_apart: bool = False  # They go to another server than this state does.
    actors: Count = 0  # Collectors and evaluators heard from lately.
    top_priority: Priority = 1.0  # New sequences get it, so that each is soon sampled.
    episodes: Count = 0

    @property
    def ended(self) -> bool:
        return self.status in ("finished", "failed")

    def raise_if_failed(self) -> None:
        if self.status == "failed":
            raise GaveUp(f"The run failed: {printable(self.failure)}")


class Report(msgspec.Struct):
    """An actor's totals since it met this start of the server, so a lost report loses nothing."""

    sender: Token
    task: Count
    role: Role
    rows: Count = 0  # Those that the inserted sequences move on by.
    resets: Count = 0  # Of those, the ones between two episodes, which hold no step.
    episodes: Count = 0
    return_sum: Amount = 0.0
    length_sum: Count = 0
    lost_episodes: Count = 0
    info: dict[str, tuple[Amount, Count]] = {}  # Each key's sum, and the episodes that had it.
    seconds: dict[Phase, Amount] = {}
    weights_train_step: Count | None = None
    weights_age_seconds: Amount = 0.0
    failure: str = ""
    leaving: bool = False
    unscored_train_step: Count | None = None  # The last weights whose evaluation could not finish.


class Evaluation(msgspec.Struct, frozen=True):
    """A score. On the wire, the weights that earned it follow."""

    mean_return: Amount
    std_return: Amount
    episodes: Count
    train_steps: Count
    env_steps: Count
    seconds: Amount
    info: dict[str, Amount] = {}  # Means of env.info_keys.

    def rank(self, best_by: str | None) -> tuple[float, float]:
        """The higher the better. The return breaks a tie."""
        if best_by is None:
            return 0.0, self.mean_return
        value = self.info.get(best_by.removeprefix("-"))
        sign = -1 if best_by.startswith("-") else 1
        return -math.inf if value is None else sign * value, self.mean_return


class ActorStatus(msgspec.Struct, frozen=True):
    task: Count
    role: Role
    seconds_since_report: Amount


class Status(msgspec.Struct, frozen=True):
    """The learner's view, for `chorus status`."""

    actors: list[ActorStatus]
    metrics: dict[str, float]


_LIMITS: dict[type, int] = {Description: limits.DESCRIPTION_BYTES, Status: limits.STATUS_BYTES}


def encode(message: msgspec.Struct) -> bytes:
    return msgspec.json.encode(message)


def decode(kind: type[T], raw: object) -> T:
    name, limit = kind.__name__, _LIMITS.get(kind, limits.REPORT_BYTES)
    if not isinstance(raw, bytes):
        raise MalformedMessage(f"The server holds a {name} that is not text.")
    if len(raw) > limit:
        raise MalformedMessage(f"The server holds a {name} over the limit of {limit} bytes.")
    try:
        return msgspec.json.decode(raw, type=kind)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise MalformedMessage(f"The server holds a malformed {name}: {error!s:.200}.") from None


def printable(text: str) -> str:
    """Text from the server, without the control characters that could drive a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)
