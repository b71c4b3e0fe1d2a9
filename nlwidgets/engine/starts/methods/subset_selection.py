"""The few columns of many that best explain a response, for several sets of columns at once.

Forward selection adds the column with the largest (c'r)**2 / c'c, where c and r have lost their
parts along those already chosen. Then each is replaced in turn by the best of the rest (Miller
2002, Subset Selection in Regression, chapter 3).
"""

import numpy as np

from nlwidgets.arrays import Array

#: A column with less than this share of its own adds nothing but a way to cancel the others.
_DISTINCT = 0.02


def _best_addition(gram: Array, pull: Array, signs: Array, chosen: Array) -> tuple[Array, Array]:
    """For each set and sign: the column to add, and what all of them then explain."""
    sets = np.arange(len(gram))[:, None, None]
    across, own = gram[sets, chosen], pull[sets, chosen]
    inner = np.take_along_axis(across, chosen[..., None, :], axis=3)
    inverse = np.linalg.inv(inner + 1e-9 * np.eye(chosen.shape[2]))
    sizes = np.vecdot(inverse, own[..., None, :])
    left = gram.diagonal(0, 1, 2)[:, None] - np.einsum("tskp,tskp->tsp", inverse @ across, across)
    pulls = pull[:, None] - (sizes[..., None, :] @ across)[..., 0, :]
    gains = np.where((left > _DISTINCT) & (pulls * signs[:, None] >= 0), pulls**2 / left, 0.0)
    return gains.argmax(axis=2), np.vecdot(sizes, own) + gains.max(axis=2)


def best_subsets(gram: Array, pull: Array, signs: Array, count: int) -> tuple[Array, Array]:
    """From C'C (sets, m, m) and C'r (sets, m), for columns of length at most 1.

    Returns the columns chosen (sets, signs, count), and the sum of squares that they explain. Each
    enters with a coefficient of that sign, or of either for a sign of 0.
    """
    chosen = np.empty((len(gram), len(signs), 0), dtype=int)
    for _ in range(2 * count):
        others = chosen[..., 1:] if chosen.shape[2] == count else chosen
        best, explained = _best_addition(gram, pull, signs, others)
        chosen = np.concatenate([others, best[..., None]], axis=2)
    return chosen, explained
