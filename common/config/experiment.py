"""What every role needs to know of a run: its checked config and the environment's spaces."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING

import msgspec

from common.algorithms import catalogue
from common.algorithms.declaration import Algorithm
from common.config import Config
from common.spaces import Space, Spaces, Stack, Text, leaves, stored_bytes
from common.specs.joining import Joining
from common.specs.rows import COST

if TYPE_CHECKING:
    from common.models.policies import Policies

_SCALAR_COLUMN_BYTES = 16  # Two step types, the reward and the discount.


@dataclasses.dataclass(frozen=True)
class Experiment:
    config: Config
    spaces: Spaces
    imports: Mapping[str, str]  # A digest of each module that --imports ran.

    @functools.cached_property
    def joining(self) -> Joining | None:
        parts, agents = [leaf for _, leaf in leaves(self.spaces.observation)], self.spaces.agents
        joins = self.config.algorithm.join_observations and len(parts) > 1
        joins &= not (agents and agents.groups)  # Each group's networks take only its own parts.
        has_text = any(isinstance(each, Text) for each in parts)
        return Joining(self.spaces, joins=joins) if joins or has_text else None

    @property
    def network_spaces(self) -> Spaces:
        """As the algorithm sees them."""
        return self.joining.spaces if self.joining else self.spaces

    @property
    def convolves(self) -> bool:
        """A user's own network for images is taken to."""
        return bool(self.spaces.images) and self.config.algorithm.network != "flat"

    @property
    def stored_stack(self) -> Stack | None:
        """The observation's stack, if replay holds its frames once."""
        return self.spaces.stack if self.config.replay.frames_once and self.spaces.frame else None

    @property
    def stored_observation(self) -> Space:
        """What a row of experience holds of one."""
        frame = self.spaces.frame if self.stored_stack else None
        return frame or self.network_spaces.observation

    def with_frames_of(self, old: "Experiment") -> "Experiment":
        """Itself, storing frames as `old` did."""
        replay = dataclasses.replace(self.config.replay, frames_once=old.stored_stack is not None)
        return dataclasses.replace(
            self,
            config=dataclasses.replace(self.config, replay=replay),
            spaces=msgspec.structs.replace(self.spaces, stack=old.spaces.stack),
        )

    @property
    def item_shape(self) -> tuple[int, ...]:
        """The leading axes of an experience item: `[time, pack]`, or the stock `[time]`."""
        pack = self.config.replay.sequences_per_item
        return (self.item_rows,) if pack == 1 else (self.item_rows, pack)

    @property
    def item_rows(self) -> int:
        """A sequence's rows, and before them those that hold the older frames of its first."""
        stack = self.stored_stack
        return self.config.algorithm.sequence_length + (stack.count - 1 if stack else 0)

    @property
    def algorithm(self) -> Algorithm:
        return catalogue.of(self.config.algorithm)

    @property
    def policy_info(self) -> Mapping[str, tuple[int, ...]]:
        """The shapes of the floats in each row: those that the algorithm adds, and any cost."""
        cost = {COST: ()} if self.config.env.cost_key else {}
        return {**self.algorithm.policy_info(self.config.algorithm, self.spaces), **cost}

    @property
    def row_bytes(self) -> int:
        arrays = stored_bytes(self.stored_observation) + stored_bytes(self.spaces.action)
        info = self.algorithm.info_bytes(self.config.algorithm, self.spaces)
        return _SCALAR_COLUMN_BYTES + arrays + info

    @property
    def call_bytes(self) -> int:
        """Of the experience in one training call."""
        return self.config.sequences_per_call * self.item_rows * self.row_bytes

    def make_policies(self, seed: int = 0) -> "Policies":
        """They take the environment's observations."""
        policies = self.algorithm.agent.make_policies(
            self.config.algorithm, self.network_spaces, seed
        )
        return policies.behind(self.joining) if self.joining else policies
