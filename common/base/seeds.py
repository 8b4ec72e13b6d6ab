"""One seed in the config becomes a separate random stream for every use."""

import zlib

import numpy as np


def derive(seed: int, purpose: str, *numbers: int) -> int:
    """A 31-bit seed that depends on the run's seed, the purpose and each of `numbers`."""
    entropy = [seed, zlib.crc32(purpose.encode()), len(numbers), *numbers]
    return int(np.random.SeedSequence(entropy).generate_state(1)[0] >> 1)
