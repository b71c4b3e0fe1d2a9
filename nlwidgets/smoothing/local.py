"""Weighted polynomial fits around many points at once.

Around a point, with basis B and weights W, the coefficients are G^-1 B'Wy, where G = B'WB. At a
place with basis b the fit is a weighted sum of y: a row there has the weight (leverage) b'G^-1 b,
and the squared weights add up to b'G^-1 (B'W^2 B) G^-1 b, the fit's variance in units of sigma^2.

Nearby points share one basis, so that all their G come from one matrix product. A point whose G
is ill-conditioned is done again from the singular values of its own design.
"""

from functools import cache
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.progress import track
from nlwidgets.smoothing.neighbours import Neighbourhoods, cells, tricube

_POINTS_SHARING_A_BASIS = 64
_WORST_CONDITION = 1e6
_NEGLIGIBLE_SINGULAR_VALUE = 100 * np.finfo(float).eps


def term_count(predictors: int, degree: int) -> int:
    return comb(predictors + degree, degree)


def basis(offsets: Array, degree: int) -> Array:
    """The terms of a full polynomial, lowest degree first, on the first axis."""
    terms = np.empty((term_count(len(offsets), degree), *offsets.shape[1:]))
    terms[0], terms[1 : len(offsets) + 1] = 1, offsets
    if degree == 2:
        pairs = combinations_with_replacement(offsets, 2)
        for term, (left, right) in zip(terms[len(offsets) + 1 :], pairs, strict=True):
            np.multiply(left, right, out=term)
    return terms


@cache
def _distinct_products(predictors: int, degree: int) -> tuple[Array, Array, Array]:
    """Pairs of terms that give each distinct product, and where each entry of G is among them."""
    terms = basis(np.array([[2.0], [3], [5], [7]])[:predictors], degree)[:, 0]
    _, first, places = np.unique(np.outer(terms, terms), return_index=True, return_inverse=True)
    return first // len(terms), first % len(terms), places.reshape(len(terms), len(terms))


class LocalFits:
    """The polynomial around each of `points`. Variances are found only if `with_variance`."""

    def __init__(
        self,
        near: Neighbourhoods,
        points: Array,
        y: Array,
        degree: int,
        row_weights: Array | None = None,
        with_variance: bool = False,
    ) -> None:
        self.near, self.points, self.degree, self.row_weights = near, points, degree, row_weights
        self.radii = near.radii(points)
        self.groups = cells(points, self._can_share_a_basis)
        self.centres, self.scales = np.empty_like(points), np.empty_like(self.radii)
        gram, squared, moments = self._sums(y, with_variance)
        self.inverses, self.delicate = _inverted(gram)
        self.coefficients = np.vecdot(self.inverses, moments[:, None])
        self.spreads = self.inverses @ squared @ self.inverses if with_variance else squared
        for point in self.delicate:
            rows, solver = self._careful_solver(point)
            self.coefficients[point] = solver @ y[rows]
            self.spreads[point] = solver @ solver.T

    def _can_share_a_basis(self, members: Array, diagonal: float) -> bool:
        # A wider group wastes weights that are zero, which matters only if there are many.
        radii_across = 1 if self.near.count > 500 else 4
        return (
            len(members) <= _POINTS_SHARING_A_BASIS
            and diagonal <= radii_across * self.radii[members].min()
        )

    def _basis_of_rows(self, point: int, rows: slice | Array) -> Array:
        offsets = self.near.x[:, rows] - self.centres[:, point, None]
        return basis(offsets / self.scales[point], self.degree)

    def basis_at(self, places: Array, which: Array | slice) -> Array:
        """For each place, its terms in the basis of the point `which`: (places, terms)."""
        return basis((places - self.centres[:, which]) / self.scales[which], self.degree).T

    def _sums(self, y: Array, with_variance: bool) -> tuple[Array, Array, Array]:
        left, right, places = _distinct_products(len(self.points), self.degree)
        sums = np.zeros((len(self.radii), len(left) + len(places)))
        squared = np.zeros((len(self.radii), len(left)))
        for group in track(self.groups, "Smoothing"):
            points, radii = self.points[:, group], self.radii[group]
            self.centres[:, group] = points.sum(axis=1, keepdims=True) / len(group)
            self.scales[group] = radii.max()
            for rows, weights in self.near.blocks(points, radii):
                terms = self._basis_of_rows(group[0], rows)
                products = np.concatenate([terms[left] * terms[right], terms * y[rows]])
                if self.row_weights is not None:
                    weights *= self.row_weights[rows]
                sums[group] += weights @ products.T
                if with_variance:
                    squared[group] += np.square(weights, out=weights) @ products[: len(left)].T
        return sums[:, places], squared[:, places], sums[:, len(left) :]

    def _neighbours(self, point: int) -> tuple[Array, Array]:
        """The rows with any weight, and their weights. An empty neighbourhood is widened."""
        place, radius = self.points[:, [point]], self.radii[[point]]
        while True:
            reach = self.near.reach(place, radius)
            weights = tricube(place, radius, self.near.x[:, reach])[0]
            if self.row_weights is not None:
                weights *= self.row_weights[reach]
            if len(kept := np.flatnonzero(weights > 1e-30)):
                return reach.start + kept, weights[kept]
            radius = np.maximum(1.5 * radius, 1e-12)

    def _careful_solver(self, point: int) -> tuple[Array, Array]:
        """The rows near a point, and the matrix that turns their y into its coefficients."""
        rows, weights = self._neighbours(point)
        self.centres[:, point] = self.points[:, point]
        design = self._basis_of_rows(point, rows) * np.sqrt(weights)
        norms = np.linalg.norm(design, axis=1, keepdims=True)
        norms[norms == 0] = 1
        for degree in range(self.degree, -1, -1):
            size = term_count(len(self.points), degree)
            vectors, values, mixes = np.linalg.svd((design / norms)[:size], full_matrices=False)
            kept = values > values[0] * _NEGLIGIBLE_SINGULAR_VALUE
            # Use the highest degree at which the rows determine the value at the point.
            if vectors[0, kept] @ vectors[0, kept] > 1 - 1e-10:
                break
        root = np.zeros((len(design), kept.sum()))
        root[:size] = vectors[:, kept] / values[kept] / norms[:size]
        self.inverses[point] = root @ root.T
        return rows, root @ mixes[kept] * np.sqrt(weights)

    def operator(self) -> Array:
        """The weight of each row's y in the unweighted fit at each point: (points, rows)."""
        operator = np.zeros((len(self.radii), self.near.x.shape[1]))
        mixes = np.vecdot(self.inverses, self.basis_at(self.points, slice(None))[:, None])
        is_sound = ~np.isin(np.arange(len(self.radii)), self.delicate)
        for members in self.groups:
            if len(group := members[is_sound[members]]):
                for rows, weights in self.near.blocks(self.points[:, group], self.radii[group]):
                    terms = self._basis_of_rows(group[0], rows)
                    operator[group, rows] = weights * (mixes[group] @ terms)
        for point in self.delicate:
            neighbours, solver = self._careful_solver(point)
            operator[point, neighbours] = solver[0]
        return operator


def _inverted(gram: Array) -> tuple[Array, Array]:
    """The inverses, and the positions of those that cannot be trusted."""
    roots = np.sqrt(np.maximum(np.diagonal(gram, axis1=1, axis2=2), 1e-150))
    scale = roots[:, :, None] * roots[:, None, :]
    unit = gram / scale
    singular = ~(np.linalg.det(unit) > 0) | (roots[:, 0] < 1e-10)
    unit[singular] = np.eye(gram.shape[1])
    inverses = np.linalg.inv(unit)
    # With a unit diagonal, the inverse's largest entry is within a small factor of the condition.
    delicate = singular | ~(np.abs(inverses).max(axis=(1, 2)) < _WORST_CONDITION)
    inverses[delicate] = 0
    return inverses / scale, np.flatnonzero(delicate)
