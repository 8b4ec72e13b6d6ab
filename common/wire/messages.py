"""What the processes tell each other beside experience and weights, as typed JSON.

All of it may come from a server that admits anyone: it is bounded, checked, and only ever data.
"""

import math
from typing import Annotated, Literal, NamedTuple, TypeVar

import msgspec

from common.base import limits
from common.base.errors import GaveUp, MalformedMessage
from common.config.sections import Eval
from common.config.stored import ExperimentRecord
from common.specs.evidence import Evidence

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


class Evaluation(msgspec.Struct, frozen=True):
    """A score. On the wire, the weights that earned it follow."""

    mean_return: Amount
    std_return: Amount
    episodes: Count
    train_steps: Count
    env_steps: Count
    seconds: Amount
    info: dict[str, Amount] = {}  # Means of env.info_keys.
    cut_episodes: Count = 0  # Those that had not ended after `cut_at` steps.
    cut_at: Count | None = None
    conditions: Token = ""  # Their digest. An older run's scores have none.
    picked_by: "Evaluation | None" = None  # Earlier episodes, for which these were played.
    met_goal: bool | None = None  # None unless these episodes were a trial of stop.eval_return.
    over_limit: bool = False  # Their mean cost was above env.cost_limit.

    @property
    def first(self) -> "Evaluation":
        """The episodes by which these weights are compared with others."""
        return self.picked_by or self

    @property
    def on_curve(self) -> "Evaluation":
        """As one of all the run's scores: the first episodes, unless they led to the run's end."""
        return self if self.met_goal else self.first

    def meets(self, goal: float | None) -> bool:
        return bool(self.met_goal) and goal is not None and self.mean_return >= goal

    def key(self, best_by: str | None) -> float | None:
        """Its value for `eval.best_by`, the higher the better."""
        value = self.info.get(best_by.removeprefix("-")) if best_by else None
        return -value if value and best_by and best_by.startswith("-") else value


class Standing(msgspec.Struct, frozen=True):
    """What new weights are up against. The figures are from the episodes that picked the best."""

    mean_return: Amount | None = None  # None while there is no best.
    key: Amount | None = None
    highest: Amount | None = None  # Of all returns, where eval.tolerance lets the best be lower.
    train_steps: Count = 0
    next_trial: Count = 1  # Of the goal.
    cut_at: Count | None = None  # Where episodes that did not end were cut off.

    def admits(self, new: Evaluation, rule: Eval) -> bool:
        """Whether `eval.best_by` and `env.cost_limit` let these weights become the best."""
        key = new.key(rule.best_by)
        return not new.over_limit and (self.key is None or (key is not None and key >= self.key))

    def is_beaten_by(self, new: Evaluation, rule: Eval) -> bool:
        """The return breaks a tie in `eval.best_by`, and a tie in that goes to the new weights."""
        if new.over_limit or self.mean_return is None:
            return not new.over_limit
        if new.key(rule.best_by) != self.key:
            return self.admits(new, rule)
        if not rule.tolerance or rule.best_by is not None:
            return new.mean_return >= self.mean_return
        highest = self.mean_return if self.highest is None else self.highest
        margin = rule.tolerance * new.std_return / math.sqrt(max(new.episodes, 1))
        close = new.mean_return >= min(highest - margin, self.mean_return)
        return new.mean_return > highest or (close and new.train_steps >= self.train_steps)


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
    goals: Evidence = Evidence()
    standing: Standing = Standing()
    metrics: dict[str, int | Amount] = {}  # The latest of each that environments get.
    # For stop.env_steps.
    collectors: Count = 0  # 0 until the learner has counted them.
    step_offset: int = 0  # The run's steps, less the rows inserted since this start of the server.
    shares: dict[Token, Count] = {}  # Near the end: how many steps in all each sender may take.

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
    steps: Count = 0  # That its environments took, whether or not they were sent.
    waiting: bool = False  # It has sent what it can, and takes no step unless it gets a share.
    rows: Count = 0  # Those that the inserted sequences move on by.
    resets: Count = 0  # Of those, the ones between two episodes, which hold no step.
    episodes: Count = 0
    return_sum: Amount = 0.0
    length_sum: Count = 0
    reward_sum: Amount = 0.0  # Of all `steps`, whether or not their episodes have ended.
    cost_sum: Amount = 0.0  # Likewise, of env.cost_key.
    lost_episodes: Count = 0
    goals: Evidence = Evidence()
    info: dict[str, tuple[Amount, Count]] = {}  # Each key's sum, and the episodes that had it.
    seconds: dict[Phase, Amount] = {}
    weights_train_step: Count | None = None
    weights_age_seconds: Amount = 0.0
    failure: str = ""
    leaving: bool = False
    unscored_train_step: Count | None = None  # The last weights whose evaluation could not finish.
    scored_steps: Count = 0  # Of an evaluator's whole batch.

    @property
    def sent_steps(self) -> int:
        return self.rows - self.resets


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
