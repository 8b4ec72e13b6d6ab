"""The learner's side of the conversation: it holds the run, pushes weights and reads reports."""

import collections
from collections.abc import Iterator

from msgspec import structs

from common.base.errors import MalformedMessage
from common.process import health
from common.process.clocks import Wait
from common.wire import messages, tables
from common.wire.connection import Connection, Info, can_sample, decode_item, inserts
from learner.progress import News, Progress
from learner.wire.heartbeat import HeartbeatLink, Outbox


class LearnerLink(HeartbeatLink):
    def __init__(self, addresses: messages.Addresses, deadline_seconds: float) -> None:
        outbox, apart = Outbox(), addresses.variables
        side = HeartbeatLink(apart, deadline_seconds, outbox) if apart else None
        super().__init__(addresses.replay, deadline_seconds, outbox, side)
        self.status: messages.Status | None = None  # Left by the training loop.
        self._news: collections.deque[News] = collections.deque()
        self._run_id, self._collectors = "", 0
        self.shares: dict[str, int] = {}

    def claim(self, run_id: str, progress: Progress) -> None:
        """Waits until this learner holds the run."""
        self._run_id = run_id
        self.announce(progress)
        self.wake()
        self.wait_until(lambda: self.holding, Wait("the last learner to go", self.deadline_seconds))

    def announce(
        self, progress: Progress, status: messages.RunStatus = "running", failure: str = ""
    ) -> None:
        """Sets what the heartbeat says from now on."""
        actors = self.status.actors if self.status else []
        evaluators = sum(actor.role == "evaluate" for actor in actors)
        self.outbox.state = messages.RunState(
            self._run_id,
            self.outbox.learner,
            claim=0,
            status=status,
            env_steps=progress.env_steps,
            train_steps=progress.train_steps,
            evaluated_env_steps=progress.last.env_steps if progress.last else 0,
            failure=failure,
            weights_apart=self.weights_apart,
            actors=len(actors),
            top_priority=progress.top_priority,
            episodes=progress.episodes,
            goals=progress.goals,
            standing=progress.standing(self.experiment.config.eval, evaluators),
            metrics=progress.latest_metrics,
            collectors=self._collectors,
            step_offset=progress.step_offset(self._instance),
            shares=self.shares,
        )

    def announce_shares(self, collectors: int, shares: dict[str, int]) -> None:
        """Actors are waiting for them, so a change goes out at once."""
        if (collectors, shares) != (self._collectors, self.shares):
            self._collectors, self.shares = collectors, shares
            if (state := self.outbox.state) is not None:
                self.outbox.state = structs.replace(state, collectors=collectors, shares=shares)
                self.wake()

    def news(self) -> Iterator[News]:
        while self._news:
            yield self._news.popleft()

    def vitals(self) -> health.Vitals:
        metrics = dict(self.status.metrics) if self.status else {}
        for name in ("env_steps", "train_steps"):
            metrics.pop(name, None)
            metrics[f"{name}_total"] = getattr(self.outbox.state, name, 0)
        return health.Vitals(self.connection is not None and self.holding, metrics)

    def _held(self, connection: Connection, info: Info) -> None:
        if (status := self.status) is not None and self._must_send(info, tables.STATUS, status):
            connection.send(tables.STATUS, status)
        experience = info[tables.EXPERIENCE]
        reports = self._drain(connection, info, tables.REPORTS, messages.Report)
        self._news.append(
            News(
                connection.instance,
                new_items=inserts(info, tables.EXPERIENCE) - self._description.restored_items,
                table_items=experience.current_size,
                starved=not can_sample(experience),
                reports=[report for report, _ in reports],
                evaluations=self._drain(connection, info, tables.EVALUATIONS, messages.Evaluation),
            )
        )

    def _drain(self, connection: Connection, info: Info, table: str, kind: type) -> list:
        """Each readable message in a mailbox, with its item's other columns."""
        count = info[table].current_size
        decoded: list[tuple] = []
        for columns in connection.sample(table, count) if count else ():
            try:
                decoded.append((decode_item(kind, columns), columns[1:]))
            except MalformedMessage as error:
                self._skip(error)
        return decoded
