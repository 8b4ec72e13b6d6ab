"""The policy's weights, as they travel through the `variables` table and rest in a file."""

import dataclasses
import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from common.base.errors import MalformedMessage


@dataclasses.dataclass(frozen=True)
class Weights:
    """The policy's variables at one train step."""

    variables: Sequence[np.ndarray]
    train_step: int

    def assign_to(self, variables: Sequence[Any]) -> None:
        for variable, value in zip(variables, self.variables, strict=True):
            variable.assign(value)

    def to_columns(self) -> list[np.ndarray]:
        """In the order that TF-Agents' `ReverbVariableContainer` flattens them."""
        return [*self.variables, np.asarray(self.train_step, np.int64)]

    def to_npz(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, *self.to_columns())
        return file.getvalue()

    @classmethod
    def from_npz(cls, content: bytes) -> "Weights":
        with np.load(io.BytesIO(content)) as arrays:
            *variables, train_step = (arrays[f"arr_{index}"] for index in range(len(arrays)))
        return cls(variables, int(train_step))

    @classmethod
    def from_columns(cls, columns: Sequence[np.ndarray], like: Sequence[Any]) -> "Weights":
        """Checks what was read against the variables `like`: Reverb does not check inserts."""
        wanted = [(tuple(each.shape), each.dtype.name) for each in like] + [((), "int64")]
        if [(column.shape, column.dtype.name) for column in columns] != wanted:
            raise MalformedMessage("The server holds weights that do not fit the run's network.")
        if not all(np.isfinite(column).all() for column in columns) or columns[-1] < 0:
            raise MalformedMessage("The server holds weights that are not finite.")
        return cls(list(columns[:-1]), int(columns[-1]))
