"""A few points at which to fit exactly, and how to blend their polynomials at the rest.

Anchors are a small fraction of a radius apart, so neighbouring polynomials hardly differ, and
blending those on either side of a place cancels most of what difference there is.
"""

from typing import NamedTuple

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.smoothing.neighbours import Neighbourhoods, cells

#: The gap between anchors as a fraction of the radius, by the number of predictors.
_GAPS = {1: 1 / 30, 2: 1 / 7, 3: 1 / 3, 4: 1 / 2}
_NEIGHBOURS_TO_GAUGE_A_RADIUS = 200
_PLACES_AT_ONCE = 16_384


class Blend(NamedTuple):
    """`which` anchors serve each place, with their `shares`: both are (anchors used, places)."""

    anchors: Array
    which: Array
    shares: Array


def each_its_own(places: Array) -> Blend:
    count = places.shape[1]
    return Blend(places, np.arange(count)[None], np.ones((1, count)))


def blend_for(near: Neighbourhoods, places: Array) -> Blend:
    """The places are distinct, and sorted by their first predictor."""
    return _on_a_line(near, places) if len(places) == 1 else _in_space(near, places)


def _gap(near: Neighbourhoods) -> float:
    """Fewer rows make each anchor cheaper, which pays for more of them."""
    predictors, rows = near.x.shape
    return _GAPS[predictors] * min(1, rows / 100_000) ** (1 / max(2, predictors))


def _on_a_line(near: Neighbourhoods, places: Array) -> Blend:
    at = places[0]
    limits = at + _gap(near) * near.radii(places)
    chosen = [0]
    while (last := chosen[-1]) < len(at) - 1:
        chosen.append(max(last + 1, int(at.searchsorted(limits[last], "right")) - 1))
    if len(chosen) > len(at) / 2:
        return each_its_own(places)
    anchors = at[chosen]
    left = np.append(np.repeat(np.arange(len(chosen) - 1), np.diff(chosen)), len(chosen) - 2)
    share = (at - anchors[left]) / np.diff(anchors)[left]
    return Blend(anchors[None], np.stack([left, left + 1]), np.stack([1 - share, share]))


def _in_space(near: Neighbourhoods, places: Array) -> Blend:
    from scipy.spatial import KDTree

    step = max(1, near.count // _NEIGHBOURS_TO_GAUGE_A_RADIUS)
    sample = Neighbourhoods(np.ascontiguousarray(near.x[:, ::step]), near.span)

    def is_small(members: Array, diagonal: float) -> bool:
        middle = places[:, members[len(members) // 2], None]
        return diagonal <= _gap(near) * sample.radii(middle)[0]

    anchors = np.stack([places[:, cell].mean(axis=1) for cell in cells(places, is_small)], axis=1)
    used = 2 * len(places) + 2
    if not used < anchors.shape[1] <= places.shape[1] / 2:
        return each_its_own(places)
    distances, which = KDTree(anchors.T).query(places.T, used + 1)
    # Shepard's weights, which reach zero just as an anchor stops being among the nearest.
    nearness = 1 / np.maximum(distances.T, 1e-100)
    shares = nearness[:-1] - nearness[-1] * (1 - 1e-9)
    which, shares = which.T[:-1], shares / shares.sum(axis=0)
    for start in range(0, places.shape[1], _PLACES_AT_ONCE):
        part = slice(start, start + _PLACES_AT_ONCE)
        offsets = anchors.T[which[:, part]] - places.T[part]
        shares[:, part] = _balanced(shares[:, part], offsets)
    return Blend(anchors, which, shares)


def _balanced(shares: Array, offsets: Array) -> Array:
    """Shares under which the anchors' mean is the place itself, as in a linear interpolation."""
    mean = np.einsum("kp,kpi->pi", shares, offsets)
    about = offsets - mean
    scatter = (shares[..., None] * about).transpose(1, 2, 0) @ about.transpose(1, 0, 2)
    # The ridge keeps anchors that lie in a line from being extrapolated across it.
    size = np.einsum("pii->p", scatter) + np.vecdot(mean, mean)
    scatter += (0.01 * size + 1e-200)[:, None, None] * np.eye(mean.shape[1])
    pull = np.linalg.solve(scatter, mean[..., None])[..., 0]
    return shares * (1 - np.einsum("kpi,pi->kp", about, pull))
