"""The settings of an algorithm that learns from replay, and may have an LSTM."""

import dataclasses

from common.algorithms.declaration import AlgorithmSettings
from common.algorithms.shared import options
from common.settings import setting


@dataclasses.dataclass(frozen=True)
class MemorySettings(AlgorithmSettings):
    lstm_size: int = options.lstm_size()
    burn_in: int = setting(
        4,
        "With an LSTM, the steps at the start of each sequence that only bring its stored state "
        "up to date.",
        at_least=0,
        at_most=1000,
        fixed=True,
        in_weights=False,
    )
    unroll_steps: int = setting(
        16,
        "With an LSTM, the steps after the burn-in, which are trained on.",
        at_least=1,
        at_most=1000,
        fixed=True,
        in_weights=False,
    )

    @property
    def sequence_length(self) -> int:
        return self.n_step + (self.burn_in + self.unroll_steps if self.lstm_size else 1)
