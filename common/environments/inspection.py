"""What Chorus learns of an environment before a run."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from common.spaces import Spaces


@dataclasses.dataclass(frozen=True)
class Inspection:
    id: str
    spaces: Spaces
    reward_threshold: float | None
    large_values: bool  # Some observations are far from the size that networks like.
    defaults: Mapping[str, Mapping[str, Any]]  # Its family's.
    max_episode_steps: int | None = None
    truncated_after: int | None = None  # Steps, if episodes were seen to be cut off at one length.
    terminates: bool = True  # Episodes may end before their time is up, for all that is known.
    has_reset: bool = False
    step_seconds: float | None = None
    disturbed: bool = False  # By another copy in the same process.
    running_figures: str = ""  # The wrappers that keep them, for a message.
    competitive: bool | None = None  # None unless random play has shown it.
    has_opponent: bool = False  # A scripted one of its own.
    game_moves: float | None = None  # Of each agent, in random play.
    has_goals: bool = False  # Which can be relabelled.
    has_ended: bool = False  # An episode did, in random play.
    has_curriculum: bool = False  # It has an `on_metrics`.
    atari: bool = False
    info_keys: tuple[str, ...] = ()  # Those that any user would want logged.
    info_numbers: frozenset[str] | None = None  # The keys in the `info` of its steps, if any.
    warnings: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()  # They refuse a new run. A stored one goes on as it began.
    users_own: bool = False  # It is no family's task as that comes.
    complete: bool = False
    imports: Mapping[str, str] = dataclasses.field(default_factory=dict)  # Loaded late.

    @property
    def may_be_endless(self) -> bool:
        ends = self.has_ended or self.max_episode_steps or self.spaces.agents
        return self.users_own and not (ends or self.atari)

    def warning(self, text: str) -> "Inspection":
        known = text in self.warnings
        return self if known else dataclasses.replace(self, warnings=(*self.warnings, text))

    def fault(self, text: str) -> "Inspection":
        return (
            self if text in self.faults else dataclasses.replace(self, faults=(*self.faults, text))
        )
