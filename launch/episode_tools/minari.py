"""A Minari dataset on this machine, read with Minari itself."""

import contextlib
import hashlib
import json
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from common import spaces
from common.base import extras
from common.base.errors import UsageError
from common.environments import describe
from common.spaces import Spaces
from launch.episode_tools.sources import Played

# This version cannot be installed beside TensorFlow 2.15. It differs only in `jpeg_encoding`.
_ALSO_READ = "0.5.4"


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
            metadata = json.loads((folder / "metadata.json").read_bytes())
            self._raw_images = not metadata.get("jpeg_encoding", True)
            minari.supported_dataset_versions.add(_ALSO_READ)
            if (version := metadata["minari_version"]) not in minari.supported_dataset_versions:
                raise UsageError(
                    f"Minari {version} wrote it, and Chorus reads versions 0.4.0 to {_ALSO_READ}. "
                    "Use that Minari to save its steps as an .npz file with D4RL's field names."
                )
            self._dataset: Any = minari.MinariDataset(folder)
        self.env: str = self._dataset.env_spec.id if self._dataset.env_spec else ""

    def __str__(self) -> str:
        return str(self._folder)

    def spaces(self) -> Spaces:
        with self._errors():
            return describe.describe(self._dataset)

    def episodes(self) -> Iterator[Played]:
        for index in range(self._dataset.total_episodes):
            with self._errors(f", episode {index}"), self._decoding():
                found = self._dataset[index]
                if not len(found.rewards):
                    continue
                parts = spaces.flatten((found.observations, found.actions, found.rewards))
                digest = hashlib.sha256(b"".join(np.asarray(each).tobytes() for each in parts))
                over = bool(np.ravel(found.terminations)[-1])
            steps = found.observations, found.actions, found.rewards
            yield Played((digest.digest(), index), f"episode {index}", *steps, over)

    def _decoding(self) -> contextlib.AbstractContextManager:
        """Earlier versions of Minari take every image for a JPEG."""
        if not self._raw_images:
            return contextlib.nullcontext()
        storage = sys.modules[type(self._dataset.storage).__module__]
        return mock.patch.object(storage, "is_image_space", lambda _: False)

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
                f"{self}{place}: Minari cannot read it ({error!r:.300}). "
                "If its files are damaged, fetch it again."
            ) from None
