"""The values that a search may try, read from its `--search KEY=RANGE` flags."""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence

from common.base.errors import UsageError
from launch.sweeps import ranges

_DIGITS = 3
_FORMS = (
    "Write LOW..HIGH like 0.9..0.999, log:LOW..HIGH like log:1e-4..1e-2, or choices like 32,64,128."
)


@dataclasses.dataclass(frozen=True)
class Choices:
    values: tuple[str, ...]  # Each as `--set` would take it.

    def __str__(self) -> str:
        return ",".join(sorted(self.values))  # Another order is the same search.

    @property
    def size(self) -> float:
        return len(self.values)

    @property
    def extremes(self) -> tuple[str, ...]:
        return self.values


@dataclasses.dataclass(frozen=True)
class Interval:
    low: float
    high: float
    log: bool
    whole: bool  # Of whole numbers only.

    def __str__(self) -> str:
        return "log:" * self.log + "..".join(self.extremes)

    @property
    def size(self) -> float:
        return self.high - self.low + 1 if self.whole else math.inf

    @property
    def extremes(self) -> tuple[str, ...]:
        return self._text(self.low), self._text(self.high)

    def rounded(self, number: float) -> str:
        """To a few digits, so that a table shows the very value that was trained with."""
        if not self.whole:
            narrowness = max(1.0, abs(number) / (self.high - self.low))
            number = float(f"{number:.{_DIGITS + math.ceil(math.log10(narrowness))}g}")
        return self._text(min(max(number, self.low), self.high))

    def _text(self, number: float) -> str:
        return str(int(number)) if self.whole and float(number).is_integer() else repr(number)


Range = Choices | Interval
Space = Mapping[str, Range]  # By the key of each setting.


def parse(texts: Sequence[str]) -> dict[str, Range]:
    """An interval is `whole` if it is written so. The setting's own type has the last word."""
    space: dict[str, Range] = {}
    for text in texts:
        key, _, rest = (part.strip() for part in text.partition("="))
        if not all(key.split(".")) or not rest:
            raise UsageError(f"--search takes KEY=RANGE, not {text[:100]!r}. {_FORMS}")
        if key in space:
            raise UsageError(f"--search names {key} twice. Give it one range.")
        try:
            space[key] = _range(rest)
        except UsageError as error:
            raise UsageError(f"--search {text[:100]}: {error}") from None
    return dict(sorted(space.items()))


def size(space: Space) -> float:
    """How many different sets of values it holds."""
    return math.prod(each.size for each in space.values())


def _range(text: str) -> Range:
    values = [value.strip() for value in ranges.split(text)]
    if len(values) == 1:
        return _interval(text)
    if not all(values):
        raise UsageError("one of the choices is empty. Take out the extra comma.")
    if any(re.match(r"log:|[-+.0-9e]*[0-9]\s*\.\.\s*[-+.0-9]", value) for value in values):
        raise UsageError(f"a range is an interval or choices, never both. {_FORMS}")
    if len(set(values)) < len(values):
        raise UsageError("it has the same choice twice. Give each once.")
    return Choices(tuple(values))


def _interval(text: str) -> Interval:
    ends = text.removeprefix("log:").split("..")
    try:
        low, high = map(float, ends)
    except ValueError:
        low = high = math.nan
    if "..." in text or not math.isfinite(high - low):  # 0...5 could end at .5 or at 5.
        raise UsageError(f"that is not a range. {_FORMS} For a single value, use --set.")
    if low >= high:
        raise UsageError("the first number must be below the second.")
    if (log := text.startswith("log:")) and low <= 0:
        raise UsageError("a log range must lie above 0. Raise its low end, or leave out log:.")
    return Interval(low, high, log, all(re.fullmatch(r"\s*[-+]?[0-9_]+\s*", end) for end in ends))
