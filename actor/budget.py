"""Stops a collector at stop.env_steps. learner/metrics/budget.py is the other half."""

import numpy as np

from actor.link import ActorLink
from common import flows
from common.specs.rows import Step
from common.specs.step_types import FIRST
from common.wire import tables


class StepBudget:
    """An actor steps freely while every actor could finish what it has begun within the budget.

    After that, it takes only the steps that the learner shares out to it.
    """

    def __init__(self, link: ActorLink) -> None:
        config = link.experiment.config
        self._link, self._limit = link, config.stop.env_steps
        self._steps_per_item = float(flows.of(link.experiment).steps_per_item)
        self._sequence_length = config.algorithm.sequence_length
        # The next sequence, and what the writer may have on its way to the server.
        self._reserve = (self._sequence_length + 2 * tables.CHUNK_ROWS) * config.actor.num_envs
        self._rows, self._steps_to_sequence_end = 0, 0

    def add(self, step: Step, after: Step) -> None:
        self._link.report.steps += int(np.count_nonzero((after.step_type != FIRST) & step.moves))
        self._steps_to_sequence_end -= 1

    def allows_step(self) -> bool:
        if self._limit is None:
            return True
        state, report = self._link.state, self._link.report
        if state is not None and state.env_steps >= self._limit:
            return False
        if state is not None and state.shares:
            return report.steps < state.shares.get(report.sender, 0)
        if self._steps_to_sequence_end > 0 and report.rows == self._rows:
            return True  # A rollout that is left unfinished teaches nothing.
        if self._most_steps() > self._limit:
            return False
        self._rows, self._steps_to_sequence_end = report.rows, self._sequence_length
        return True

    def _most_steps(self) -> float:
        """The run's count after one more sequence from each actor, if they all keep our pace."""
        link, state = self._link, self._link.state
        new_items, sent_steps = link.last_poll
        on_server = (state.step_offset if state else 0) + new_items * self._steps_per_item
        # Until the learner has counted the actors, those with lower task numbers go first.
        actors = state.collectors if state and state.collectors else link.task + 1
        return on_server + actors * (link.report.steps - sent_steps + self._reserve)
