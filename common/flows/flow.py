"""What a flow of experience gives to each role, and what it needs from them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    import numpy as np
    import reverb
    import tensorflow as tf
    from tf_agents.trajectories import Trajectory

    from common.config.sections import Stop
    from common.environments.factory import Wrap
    from common.specs.evidence import Evidence
    from common.specs.rows import Step
    from common.wire import messages
    from common.wire.connection import Connection


class Fill(NamedTuple):
    """What a dataset puts into the table before anything is sampled."""

    items: int = 0
    goes_on: bool = True  # More will be inserted later.


NO_FILL = Fill()


class Loader(Protocol):
    """Fills the table from inside the server."""

    fill: Fill

    def load(self, client: reverb.Client, check: Callable[[], None]) -> None:
        """The first fill. Sampling waits for it."""

    def start(self, client: reverb.Client) -> None:
        """Goes on in a thread, if more is to come."""

    def check(self) -> None:
        """Raises whatever has ended that thread."""


class ActorSide(Protocol):
    """What a writer needs of its actor's link."""

    connection: Connection | None
    state: messages.RunState | None
    report: messages.Report

    def report_now(self) -> None: ...

    def poll_queue(self) -> float:
        """Pulls any new weights, and returns how many items the table holds now."""


class Writer(Protocol):
    """An actor's stream of experience. A call that waits says whether it ended in time."""

    def has_room(self, timeout_seconds: float) -> bool: ...

    def await_turn(self, wait_for: Callable[..., None]) -> None:
        """Before each step. It may hold the actor back, with `wait_for(what, done)`."""

    def write(self, step: Step, action: np.ndarray, after: Step, info: Any, version: int) -> None:
        """Call it once there is room. `version` is the train step of the weights that acted."""

    def flush(self, timeout_seconds: float) -> bool: ...

    def write_out(self, step: Step, action: np.ndarray, info: Any) -> None:
        """When the actor is stopped: sends what is worth keeping of the episodes in flight."""


class Consumer(Protocol):
    """What a reader needs of the trainer."""

    item_specs: list[tf.TensorSpec]

    def stage(self, items: Sequence[tf.Tensor], importance: Any = None) -> Sequence[tf.Tensor]: ...


class Counters(Protocol):
    """What a reader needs of the run's progress."""

    env_steps: int
    train_steps: int
    top_priority: float
    goals: Evidence

    def budget_used(self, stop: Stop) -> float: ...


class Reader(Protocol):
    """The learner's source of items, on one connection."""

    connection: Connection
    gauges: dict[str, float]  # For the metrics.

    def get(self, timeout_seconds: float) -> Sequence[tf.Tensor] | None:
        """One call's items, staged for the trainer."""

    def trained(self, errors: np.ndarray, share_weights: Callable[[], None]) -> None:
        """After each call. `share_weights` returns once the server has the new weights."""

    def close(self) -> None: ...


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flow:
    # The server's part.
    row_spec: Callable[[], Trajectory]
    sampler: Callable[[], Any]  # One of Reverb's selectors.
    rate_limiter: Callable[[Fill], reverb.rate_limiters.RateLimiter]
    max_times_sampled: int = 0  # 0 is no limit.
    paced: bool  # The limiter makes the faster side wait.
    checkpointed: bool
    loader: Callable[[float, int], Loader] | None = None  # (deadline, the server's earlier starts)
    demonstrations: Callable[[float], list[np.ndarray]] | None = None  # (deadline) -> their columns

    # The actors' part.
    writer: Callable[[ActorSide], Writer] | None  # None if they only evaluate.
    wrap: Wrap | None = None  # For environments whose `notes` the writer needs.
    steps_per_item: int | Fraction  # Of the run's environments.
    warms_up: bool  # It can learn from random actions.
    updates_before_acting: int = 0  # They wait for weights that have had so many.
    weight_megabytes_per_second: float  # That all actors may pull, and the learner push.

    # The learner's part.
    reader: Callable[[Connection, Consumer, Counters], Reader]
    weighted: bool = False  # Items come with importance weights, and their errors go back.
    evaluator_grace_seconds: float = 0.0  # How long its end waits for a first evaluator to join.

    # For messages.
    subject: str  # What the run learns from, in a word.
    remark: str = ""  # What is unusual about it, in a sentence or two.
    source: str = "the actors"
    source_advice: str = "Check that one is running"

    @property
    def collects(self) -> bool:
        return self.writer is not None
