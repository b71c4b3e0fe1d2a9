"""Timing two programs fairly on a machine that has other things to do."""

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Timed:
    """Seconds for us and for the peer."""

    ours: float
    peer: float


class Unavailable(Exception):
    """A peer or a data set that this comparison needs is not here."""


def once(work: Callable[[], Any]) -> float:
    began = perf_counter()
    work()
    return perf_counter() - began


def quickest(*works: Callable[[], Any], seconds: float = 1.5) -> list[float]:
    """The best time of each, taken in turns, so that all meet the same disturbances."""
    times: list[list[float]] = []
    began = perf_counter()
    while len(times) < 3 or perf_counter() - began < seconds:
        times.append([once(work) for work in works])
    return list(np.min(times, axis=0))


def race(ours: Callable[[], Any], peer: Callable[[], Any], tolerance: float | None = 1e-4) -> Timed:
    """Time both, once their answers are seen to agree."""
    mine, theirs = ours(), peer()
    if tolerance is not None:
        np.testing.assert_allclose(np.asarray(mine, float), np.asarray(theirs, float), tolerance)
    return Timed(*quickest(ours, peer))
