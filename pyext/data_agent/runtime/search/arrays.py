"""NumPy, and sets of passages as its sorted arrays."""

import os
from typing import TypeAlias

# NumPy's linear algebra, which we do not use, would start a thread for each core. A backend must have only one.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
from numpy.typing import NDArray

__all__ = ["Flags", "Floats", "Integers", "Lots", "as_text", "find", "from_bigints", "np"]

Integers: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Lots: TypeAlias = NDArray[np.uint32]
Flags: TypeAlias = NDArray[np.bool_]


def from_bigints(packed: bytes | None) -> Integers:
    """The values that PostgreSQL has joined with int8send."""
    return np.frombuffer(packed or b"", ">i8").astype(np.int64)


def as_text(ids: Integers) -> str:
    """As PostgreSQL writes an array."""
    return "{" + ",".join(map(str, ids.tolist())) + "}"


def find(sought: Integers, among: Integers) -> tuple[Flags, Integers]:
    """Which of `sought` are in the sorted array `among`, and the places of those there."""
    if not len(among):
        return np.zeros(len(sought), np.bool_), among
    places = among.searchsorted(sought)
    is_there = among.take(places, mode="clip") == sought
    return is_there, places[is_there]
