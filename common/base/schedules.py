"""Values that follow the run's progress."""


def linear(start: float, end: float, steps: int, env_steps: int) -> float:
    """Goes from `start` to `end` in a line over `steps`, and stays there."""
    return start + min(1.0, env_steps / steps) * (end - start)
