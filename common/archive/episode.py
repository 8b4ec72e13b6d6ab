"""An episode as RLDS lays one out, and its bytes."""

import dataclasses
import hashlib
import math
import urllib.parse
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from common import spaces
from common.archive import tfrecord
from common.spaces import Spaces

NO_TRAIN_STEP = -1  # Of an action that no trained policy chose.
_ID, _STEPS = "episode_id", "steps/"


class Field(msgspec.Struct, frozen=True):
    dtype: str
    shape: tuple[int, ...] = ()  # Of one step.


@dataclasses.dataclass(frozen=True)
class Episode:
    """Each field has a row for each action, and one more that holds the final observation."""

    id: str
    steps: Mapping[str, np.ndarray]

    @property
    def rows(self) -> int:
        return len(self.steps["reward"])

    @property
    def size_bytes(self) -> int:
        return sum(field.nbytes for field in self.steps.values())


def identify(*source: object) -> str:
    """An id that is the same for the same `source`, and spread evenly among all ids."""
    return hashlib.sha256(repr(source).encode(errors="backslashreplace")).hexdigest()[:32]


class Layout:
    """The fields of every episode that has these spaces."""

    def __init__(self, described: Spaces) -> None:
        def name(path: spaces.Path) -> str:
            return "/".join(["observation", *(urllib.parse.quote(str(key), "") for key in path)])

        leaves = {name(path): leaf for path, leaf in spaces.leaves(described.observation)}
        self.observation_names = list(leaves)
        self.fields = {
            key: Field(leaf.stored_dtype.name, leaf.shape)
            for key, leaf in (leaves | {"action": described.action}).items()
        }
        self.fields |= dict.fromkeys(["reward", "discount"], Field("float32"))
        self.fields["train_step"] = Field("int64")
        self.fields |= dict.fromkeys(["is_first", "is_last", "is_terminal"], Field("bool"))

    def build(
        self,
        episode_id: str,
        observation: Sequence[np.ndarray],
        action: np.ndarray,
        reward: np.ndarray,
        discount: np.ndarray,
        train_step: np.ndarray | int = NO_TRAIN_STEP,
    ) -> Episode:
        """From `[steps + 1, ...]` leaves of the observation, and `[steps, ...]` of the rest."""
        rows = len(reward) + 1
        steps = {
            name: np.asarray(leaf, self.fields[name].dtype)
            for name, leaf in zip(self.observation_names, observation, strict=True)
        }
        for name, field in self.fields.items():
            if name not in steps:
                steps[name] = np.zeros((rows, *field.shape), field.dtype)
        steps["action"][:-1], steps["reward"][:-1], steps["discount"][:-1] = (
            action,
            reward,
            discount,
        )
        steps["train_step"][:-1], steps["train_step"][-1] = train_step, NO_TRAIN_STEP
        steps["is_first"][0] = steps["is_last"][-1] = True
        steps["is_terminal"][-1] = discount[-1] == 0
        return Episode(episode_id, steps)

    def fitted(self, episode: Episode) -> Episode:
        """Without a mask from `info`, if these spaces have none."""
        if (mask := f"observation/{spaces.MASK}") in self.fields or mask not in episode.steps:
            return episode
        steps = episode.steps.items()
        return Episode(episode.id, {name.replace("/observation", "", 1): v for name, v in steps})

    def encode(self, episode: Episode) -> bytes:
        raw = {_STEPS + name: episode.steps[name].tobytes() for name in self.fields}
        return tfrecord.encode_example({_ID: episode.id.encode(), **raw})

    def decode(self, record: bytes) -> Episode:
        """Raises ValueError, with the cause, for anything but a whole episode."""
        raw = tfrecord.decode_example(record)
        if missing := [k for k in (_ID, *(_STEPS + name for name in self.fields)) if k not in raw]:
            raise ValueError(f"an episode lacks {', '.join(missing)}")
        rows, steps = len(raw[_STEPS + "is_first"]), {}
        for name, field in self.fields.items():
            values = np.frombuffer(raw[_STEPS + name], field.dtype)
            if rows < 2 or len(values) != rows * math.prod(field.shape):
                raise ValueError(f"an episode's {name} is not {rows} rows of shape {field.shape}")
            steps[name] = values.reshape(rows, *field.shape)
        return Episode(bytes(raw[_ID]).decode(), steps)
