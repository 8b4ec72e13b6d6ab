"""What a run's real steps have shown about relabelling its goals."""

from typing import Annotated

import msgspec

from common.portable.goals import Fault

_ROUNDING = 1e-4

Nearness = Annotated[float, msgspec.Meta(ge=-1e100, le=1e100)]


class Evidence(msgspec.Struct, frozen=True, omit_defaults=True):
    """It only grows, so actors and the learner can merge theirs in any order.

    A step's nearness is its reward, less what it would have been with the goal met exactly.
    """

    fault: Annotated[int, msgspec.Meta(ge=0, le=int(max(Fault)))] = 0  # It stops all relabelling.
    goes_on_at: Nearness | None = None  # The nearest step that did not terminate.
    ends_at: Nearness | None = None  # Steps this near terminate, whatever compute_terminated says.
    crashes: bool = False  # Episodes have also terminated away from their goals.

    def merged(self, other: "Evidence") -> "Evidence":
        goes_on = max({self.goes_on_at, other.goes_on_at} - {None}, default=None)  # type: ignore[type-var]
        ends = min({self.ends_at, other.ends_at} - {None}, default=None)  # type: ignore[type-var]
        fault = self.fault or other.fault
        if goes_on is not None and ends is not None and goes_on >= ends + _ROUNDING * abs(ends):
            fault = fault or Fault.ENDS_OTHERWISE
        return Evidence(int(fault), goes_on, ends, self.crashes or other.crashes)
