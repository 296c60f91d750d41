"""The array type used in annotations, and the seeding of random streams."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]


def random_stream(seed: int, purpose: str) -> np.random.Generator:
    """One stream for each purpose, so that adding a method never changes another's numbers."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])
