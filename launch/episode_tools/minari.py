"""A Minari dataset on this machine, read with Minari itself. Nothing that it names is run."""

import contextlib
import functools
import hashlib
import json
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import gymnasium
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
    def __init__(self, folder: Path, env_spaces: Spaces | None = None) -> None:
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
            self._dataset: Any = minari.MinariDataset(_storage(folder, metadata, env_spaces))
        self.env: str = self._dataset.env_spec.id if self._dataset.env_spec else ""

    def __str__(self) -> str:
        return str(self._folder)

    def spaces(self) -> Spaces:
        with self._errors():
            return describe.describe(self._dataset).without_text()

    def episodes(self) -> Iterator[Played]:
        for index in range(self._dataset.total_episodes):
            with self._errors(f", episode {index}"), self._decoding():
                episode = self._dataset[index]
                (about,) = self._dataset.storage.get_episode_metadata([index])
                if about.get("total_steps", len(episode)) != len(episode):
                    raise UsageError(
                        f"Minari reads {len(episode):,} of the {about['total_steps']:,} steps of "
                        f"episode {index}. Save the dataset with data_format='hdf5'."
                    )
                played = list(_played(episode, index))
            yield from played

    def false_origins(self) -> Iterable[tuple]:
        return ()

    @contextlib.contextmanager
    def _decoding(self) -> Iterator[None]:
        storage: Any = sys.modules[type(self._dataset.storage).__module__]
        # Pillow would hand an image that is really PostScript to Ghostscript, which runs it.
        only_jpeg = functools.partial(storage.Image.open, formats=["JPEG"])
        # Earlier versions of Minari take every image for a JPEG.
        is_jpeg = (lambda _: False) if self._raw_images else storage.is_image_space
        with (
            mock.patch.object(storage.Image, "open", only_jpeg),
            mock.patch.object(storage, "is_image_space", is_jpeg),
        ):
            yield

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


def _storage(folder: Path, metadata: dict[str, Any], env_spaces: Spaces | None) -> Any:
    """Minari's own `read` makes the dataset's environment, to learn any space that it lacks."""
    from minari.dataset._storages import get_minari_storage
    from minari.serialization import deserialize_space

    both = []
    for name, field in (("observation_space", "observation"), ("action_space", "own_action")):
        if name in metadata:
            both.append(deserialize_space(metadata[name]))
        elif env_spaces is not None:
            both.append(_for_gymnasium(getattr(env_spaces.without_mask(), field)))
        else:
            raise UsageError(
                f"It does not record its {name}, and Chorus never runs code that a dataset names. "
                "Add --env=ID with the environment that it came from."
            )
    return get_minari_storage(metadata["data_format"])(folder, *both)


def _for_gymnasium(space: spaces.Space) -> gymnasium.Space:
    """As much of it as Minari needs to decode an episode."""
    if isinstance(space, spaces.Dict):
        return gymnasium.spaces.Dict({key: _for_gymnasium(part) for key, part in space.items()})
    if isinstance(space, spaces.Tuple):
        return gymnasium.spaces.Tuple(map(_for_gymnasium, space.spaces))
    if isinstance(space, spaces.Discrete):
        return gymnasium.spaces.Discrete(space.n)
    if isinstance(space, spaces.Box) and (space.dtype, space.peak) == ("uint8", 255):
        return gymnasium.spaces.Box(0, 255, space.shape, np.uint8)
    return gymnasium.spaces.Box(-np.inf, np.inf, space.shape)


def _played(episode: Any, index: int) -> Iterator[Played]:
    """Steps that go on after a termination are left out while they repeat its flag."""
    if not len(episode):
        return
    parts = spaces.flatten((episode.observations, episode.actions, episode.rewards))
    digest = hashlib.sha256(b"".join(np.asarray(each).tobytes() for each in parts)).digest()
    terminal, mask = np.ravel(episode.terminations) != 0, (episode.infos or {}).get(spaces.MASK)
    start = 0
    for stop in np.union1d(np.flatnonzero(terminal) + 1, len(terminal)).tolist():
        if start == 0 or stop - start > 1 or not terminal[start]:
            yield Played(
                origin=(digest, index, start) if start else (digest, index),
                place=f"episode {index}",
                lane=0,
                observation=_rows(episode.observations, start, stop + 1),
                action=_rows(episode.actions, start, stop),
                reward=episode.rewards[start:stop],
                terminated=bool(terminal[stop - 1]),
                mask=_rows(mask, start, stop + 1) if isinstance(mask, np.ndarray) else None,
            )
        start = stop


def _rows(nest: Any, start: int, stop: int) -> Any:
    if isinstance(nest, dict):
        return {key: _rows(part, start, stop) for key, part in nest.items()}
    if isinstance(nest, tuple):
        return tuple(_rows(part, start, stop) for part in nest)
    return nest[start:stop]
