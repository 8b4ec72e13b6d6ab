"""Values that follow the run's progress."""


def linear(start: float, end: float, done: float) -> float:
    """Goes from `start` to `end` in a line as `done` goes from 0 to 1, and stays there."""
    return start + min(1.0, done) * (end - start)


def hold_chances(longest: int, power: int = 2) -> list[float]:
    """Of holding an exploring action for k = 1 to `longest` steps. They fall as 1 / k^power.

    With a power of 2, about as much time goes to each doubling of k. With 1, long holds take most.
    """
    weights = [1 / k**power for k in range(1, longest + 1)]
    total = sum(weights)
    return [each / total for each in weights]
