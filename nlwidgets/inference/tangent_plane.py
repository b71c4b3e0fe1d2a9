"""Least squares on the plane that touches the curve at the estimates (Bates and Watts 1988, 2.1).

Its axes are the directions that the data determine, each one standard error long, so that an
ill-conditioned fit is a well-conditioned one along them. With many groups, a group's own axes touch
only its own rows. They then share columns, and the work is linear in the number of groups.
"""

from typing import NamedTuple

import numpy as np

from nlwidgets.arrays import Array, Matrix
from nlwidgets.engine.estimators.covariance import factorise_blocks
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.linalg.normal_equations import Blocked
from nlwidgets.inference.evaluation import linearised

#: With no more coefficients than this, dense matrices are the quicker.
_FEW = 60


class Projected(NamedTuple):
    #: The move along each axis that fits best, and F with F F' the inverse of X'X.
    shift: Array
    root: Matrix
    #: The sum of squares that is left, and log|X'X|/2.
    rest: float
    volume: float


def projected(gram: Array) -> Projected:
    """From the Gram matrix of [X r]."""
    lower = np.linalg.cholesky(gram[:-1, :-1])
    root = np.linalg.inv(lower).T
    along = gram[-1, :-1] @ root
    volume = np.log(lower.diagonal()).sum()
    return Projected(root @ along, root, gram[-1, -1] - along @ along, volume)


class TangentPlane:
    def __init__(self, solution: Solution) -> None:
        inverse = solution.tangent_inverse.first(len(solution.theta))
        blocking, axes = solution.problem.mean.blocking, inverse.spread_out()
        (self._live,) = abs(axes).sum(axis=0).nonzero()
        #: (coefficients, rank)
        self.axes: Matrix = axes[:, self._live]
        self._solution, self._form, self._factor = solution, None, inverse.factor
        if isinstance(blocking, Blocked) and len(self._live) > _FEW and not solution.effects.names:
            every = np.arange(axes.shape[1])
            shared, own = np.split(every, [inverse.shared])
            own = own.reshape(len(blocking.starts), -1)
            self._form = Blocked(blocking.starts, own, shared, len(every))
            # A block's own columns come first.
            self._factor = np.roll(inverse.factor, -inverse.shared, axis=1)
        else:
            self.axes = self._factor = self.axes.toarray()

    def columns(self) -> Array:
        """(width, rows): the curve's slopes along the axes."""
        _, slopes, index = linearised(self._solution, self._solution.problem.rows)
        padded = np.vstack([self._factor, np.zeros(self._factor.shape[1])])
        return np.sum([s * padded[at].T for s, at in zip(slopes, index, strict=True)], axis=0)

    def matrix(self, columns: Array) -> Matrix:
        """(rows, rank): those `columns`, with one for each axis."""
        from scipy.sparse import csr_array

        if (form := self._form) is None:
            return columns.T
        rows = np.arange(columns.shape[1])
        axes = np.hstack([form.own, np.tile(form.shared, (len(form.own), 1))])
        places = axes[np.searchsorted(form.starts, rows, "right") - 1].ravel()
        entries = columns.T.ravel(), (rows.repeat(len(columns)), places)
        return csr_array(entries, shape=(len(rows), form.size))[:, self._live]

    def project(self, white: Array) -> Projected:
        """Least squares of the last of these whitened columns on the others."""
        if (form := self._form) is None:
            return projected(white @ white.T)
        gram = form.gram(white[:, None])
        scale, gradient = form.scale(gram)[0], form.gradient(gram)[0]
        if not np.isfinite(gram).all():
            raise np.linalg.LinAlgError
        inverse = factorise_blocks(form, gram[0], scale)
        if inverse.rank < len(self._live):
            raise np.linalg.LinAlgError
        common, own = np.split(inverse.factor, [inverse.shared], axis=1)
        own = own[form.own]
        # An axis that a block lacks counts as a factor of 1.
        sizes = np.linalg.slogdet(
            own @ own.swapaxes(1, 2) + (scale == 0)[form.own, None] * np.eye(own.shape[1])
        )[1].sum()
        common = common[form.shared]
        sizes += np.linalg.slogdet(common @ common.T + np.diag(scale[form.shared] == 0))[1]
        shift = inverse.times(gradient)
        rest = form.value(gram)[0] - gradient @ shift
        return Projected(shift[self._live], inverse.spread_out()[self._live], rest, -sizes / 2)
