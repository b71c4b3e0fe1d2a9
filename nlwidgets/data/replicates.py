"""The means of replicates and their error bars, for drawing. A fit always uses the points.

The SD has n - 1 below the line, and the standard error of a mean is SD/sqrt(n).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array

Bars = Literal["sd", "se"]


@dataclass(frozen=True, eq=False)
class Means:
    """An entry for each set of replicates."""

    #: The place of one of its points among those that were given, for its x and its colour.
    first: Array
    mean: Array
    #: How far its bar reaches each way. NaN for a lone point.
    bar: Array
    n: Array


def sizes_text(n: Array) -> str:
    """Such as "n = 3", or "n = 2 to 3"."""
    return f"n = {n.min()}" + f" to {n.max()}" * bool(np.ptp(n))


def means_of(y: Array, keys: Sequence[Array], bars: Bars) -> Means:
    """Points are replicates if they agree in every one of the `keys`, such as x and the group."""
    sets = pd.Series(y).groupby(list(keys), sort=False, dropna=False)
    first = np.unique(sets.ngroup().to_numpy(), return_index=True)[1]
    bar = sets.std() if bars == "sd" else sets.sem()
    return Means(first, sets.mean().to_numpy(), bar.to_numpy(), sets.size().to_numpy())
