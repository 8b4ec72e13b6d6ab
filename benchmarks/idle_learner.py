"""chorus-learner with an update that costs nothing. It runs on this Chorus or the first release."""

import importlib
from pathlib import Path
from typing import Any

import numpy as np

from learner import main

_RELEASED = not (Path(main.__file__).parent / "training").exists()


def _nothing(trainer: Any, *_: object) -> np.ndarray:
    """All is finite, and so is each figure and each sequence's error."""
    errors = trainer._config.sequences_per_call * trainer._config.replay.prioritized
    return np.ones(1 + len(trainer.agent.figures) + errors, np.float32)


if __name__ == "__main__":
    module = importlib.import_module("learner.trainer" if _RELEASED else "learner.training.trainer")
    module.Trainer._run = _nothing
    main.main()
