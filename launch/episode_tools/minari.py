"""A Minari dataset on this machine, read with Minari itself."""

import contextlib
import hashlib
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from common import spaces
from common.base import extras
from common.base.errors import UsageError
from common.environments import describe
from common.spaces import Spaces
from launch.episode_tools.sources import Played


def folder_of(name: str) -> Path | None:
    """The `data` folder of a dataset that is named by its id or its folder."""
    path = Path(name).expanduser()
    if name.startswith("minari:"):
        root = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()
        path = root / (dataset := name.removeprefix("minari:"))
        if not path.is_dir():
            raise UsageError(f"{root} has no {dataset}. Fetch it with `minari download`.")
    return next((p for p in (path / "data", path) if (p / "metadata.json").is_file()), None)


class Dataset:
    def __init__(self, folder: Path) -> None:
        extras.require("A Minari dataset", "minari", "minari")
        import minari

        self._folder = folder
        with self._errors():
            self._dataset: Any = minari.MinariDataset(folder)
        self.env: str = self._dataset.env_spec.id if self._dataset.env_spec else ""

    def __str__(self) -> str:
        return str(self._folder)

    def spaces(self) -> Spaces:
        with self._errors():
            return describe.describe(self._dataset)

    def episodes(self) -> Iterator[Played]:
        for index in range(self._dataset.total_episodes):
            with self._errors(f", episode {index}"):
                found = self._dataset[index]
                if not len(found.rewards):
                    continue
                parts = [*spaces.flatten(found.observations), found.actions, found.rewards]
                digest = hashlib.sha256(b"".join(np.asarray(each).tobytes() for each in parts))
                over = bool(np.ravel(found.terminations)[-1])
            steps = found.observations, found.actions, found.rewards
            yield Played((digest.digest(), index), f"episode {index}", *steps, over)

    @contextlib.contextmanager
    def _errors(self, place: str = "") -> Iterator[None]:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                yield
        except UsageError as error:
            raise UsageError(f"{self}: {error}") from None
        except Exception as error:  # From Minari, HDF5 or Arrow.
            raise UsageError(
                f"{self}{place}: Minari cannot read it ({error!r:.300}). Fetch it again."
            ) from None
