"""At what values each parameter of a function matters, found by running it along each in turn.

With the linear parameters solved, the others are moved one at a time over many decades, of both
signs, and across the range of x. A stretch of values is later drawn from in proportion to how far
it moves the fitted curve: Jeffreys' prior, which does not depend on the parameter's units. The best
value is kept for the next parameter's run, so the survey ends near the data.
"""

from functools import cached_property

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.mean.balance_points import BalancePoint
from nlwidgets.engine.mean.landmarks import Landmarks, turns_of
from nlwidgets.engine.mean.probing import Probe
from nlwidgets.formula.tree import var

_RUNGS, _PLACES, _REFINED = 8, 7, 5
_QUANTILES = 300
#: The shares of the draws that follow the survey, that ignore it, and that lie about a guess.
_SURVEYED, _BLIND, _GUESSED = 0.7, 0.3, 0.5


def _between(low: Array, high: Array, share: Array | float) -> Array:
    """By ratios, where the two have one sign."""
    by_ratio = low * np.abs(high / low) ** share
    return np.where(low * high > 0, by_ratio, low + share * (high - low))


class Survey:
    def __init__(self, probe: Probe, variables: tuple[str, ...]) -> None:
        self._probe, self._variables = probe, variables
        #: For each parameter that was run along: the values, and the weight of each gap.
        self._runs: dict[int, tuple[Array, Array]] = {}
        #: Likewise, values of all the parameters at which the curve turns many times.
        self._wavy: dict[int, Array] = {}
        self._sites: dict[str, tuple[BalancePoint, ...]] = {}

    def _fitted(self, theta: Array, linear: list[int]) -> tuple[Array, Array, Array]:
        """The best curves, the linear parameters that give them, and how often they turn."""
        probe, seen = self._probe, np.isfinite(self._probe.y)
        names = [probe.names[at] for at in linear]
        units = probe.units[linear]
        tried = np.repeat(theta[None], len(linear) + self._has_rest, axis=0)
        tried[..., linear] = (np.eye(len(tried), len(names)) * units)[:, None]
        curves = probe.curves(np.concatenate(tried)).reshape(len(tried), len(theta), -1)[..., seen]
        rest = curves[-1] if self._has_rest else np.zeros(curves.shape[1:])
        columns, x = [*(curves[: len(linear)] - rest)], probe.xs[0][seen]
        turns = turns_of(curves[..., np.argsort(x, kind="stable")]).max(axis=0)
        if probe.clues.is_term:
            columns += [rest, 1 + 0 * rest, x - x.mean() + 0 * rest]
            rest = 0 * rest
        if not columns:
            return rest, theta[:, :0], turns
        design = np.stack(columns, axis=-1)
        is_defined = np.isfinite(design).all(axis=(1, 2)) & np.isfinite(rest).all(axis=1)
        design[~is_defined] = 0
        sizes = np.abs(design).max(axis=1, keepdims=True) + 1e-290
        design /= sizes
        gram = design.mT @ design + 1e-9 * np.eye(len(columns))
        left = np.where(is_defined[:, None], probe.y[seen] - rest, 0)
        shares = np.linalg.solve(gram, design.mT @ left[..., None])
        fitted = np.where(is_defined[:, None], rest + (design @ shares)[..., 0], np.nan)
        return fitted, (shares[..., 0] / sizes[:, 0])[:, : len(linear)] * units, turns

    def _ladder(self, at: int) -> Array:
        probe, prior = self._probe, self._probe.prior
        now, known = probe.base[at], prior.known[at]
        spans = [np.ptp(x) for x in probe.xs if np.ptp(x)]
        sizes = [1.0, *spans, *(1 / span for span in spans)]
        count = _RUNGS + int(np.log10(max(sizes) / min(sizes)) / 2)
        rungs = np.geomspace(min(sizes) / 10, max(sizes) * 10, count)
        places = [np.quantile(x, (np.arange(_PLACES) + 0.5) / _PLACES) for x in probe.xs]
        near = now * np.array([1e-2, 0.3, 1, 3, 1e2])
        values = np.concatenate([rungs, -rungs[::2], near, *places, [known]])
        lower, upper = prior.lower[at], prior.upper[at]
        if np.isfinite(upper - lower):
            values = np.append(values, np.linspace(lower, upper, 6))
        return np.unique(values[(values >= lower) & (values <= upper)])

    def _further(self, at: int, values: Array, moves: Array) -> Array:
        """Values beyond the ends, if the curve still moves there, and inside the largest moves."""
        prior, sizes = self._probe.prior, np.abs(values[values != 0])
        largest = np.argsort(-moves)[:_REFINED]
        largest = largest[moves[largest] > 0.1 * moves.sum()]
        more = [_between(values[largest], values[largest + 1], 0.5)]
        is_moving = moves > 0.02 * moves.sum()
        more += [values[[end]] * [[10], [300]] for end in (0, -1) if is_moving[end]]
        if (is_moving & (values[:-1] <= 0) & (values[1:] >= 0)).any():
            more.append(sizes.min() * np.array([1e-1, 1e-3, -1e-1, -1e-3]))
        found = np.concatenate([one.ravel() for one in more])
        return np.setdiff1d(found[(found >= prior.lower[at]) & (found <= prior.upper[at])], values)

    def _run_along(self, at: int, linear: list[int]) -> None:
        probe, y = self._probe, self._probe.y[np.isfinite(self._probe.y)]
        more, span = self._ladder(at), np.ptp(y)
        found: list[Array] = []
        for _ in range(3):
            theta = np.tile(probe.base, (len(more), 1))
            theta[:, at] = more
            fitted, solved, turns = self._fitted(theta, linear)
            theta[:, linear] = np.where(
                np.isfinite(solved) & (solved != 0), solved, theta[:, linear]
            )
            new = [theta, fitted, turns]
            found = (
                [np.concatenate(pair) for pair in zip(found, new, strict=True)] if found else new
            )
            theta, fitted, turns = (one[np.argsort(found[0][:, at])] for one in found)
            near = np.clip(fitted, y.min() - span, y.max() + span)
            moves = np.nan_to_num(np.linalg.norm(np.diff(near, axis=0), axis=1))
            if not len(moves) or not len(more := self._further(at, theta[:, at], moves)):
                break
        misfits = np.nan_to_num(np.linalg.norm(fitted - y, axis=1), nan=np.inf, posinf=np.inf)
        # Of equal fits, one at which the parameter still matters is the better place to go on from.
        is_moving = np.maximum(np.append(moves, 0), np.append(0, moves)) > 0.01 * moves.sum()
        best = np.argmin(
            misfits * np.where(is_moving, 1, 1.2) * np.where(theta[:, at] > 0, 1, 1.01)
        )
        self._runs[at], self._wavy[at] = (theta[:, at], moves), theta[turns >= 4]
        if np.isfinite(misfits[best]):
            (curve,) = probe.curves(theta[[best]])
            if probe.is_lively(curve):
                probe.move_to(theta[best], curve)

    @np.errstate(all="ignore")
    def run(self) -> None:
        probe = self._probe
        if np.count_nonzero(np.isfinite(probe.y)) < 3:
            return
        names = [name for name, free in zip(probe.names, probe.prior.free, strict=True) if free]
        if len(probe.linear_among(names)) == len(names):
            return
        probe.look_around()
        for _ in range(2):
            linear = probe.linear_among(names)
            self._has_rest = not linear or probe.has_rest(linear, {})
            which = [probe.names.index(name) for name in linear]
            left = [probe.names.index(name) for name in names if name not in linear]
            # A parameter may have had no effect only because another one was far off.
            left = [at for at in left if at not in self._runs or not self._runs[at][1].any()]
            for at in left:
                self._run_along(at, which)

    @cached_property
    def landmarks(self) -> Landmarks:
        return Landmarks(self._probe, self._variables, self._wavy)

    def _quantiles(self, at: int) -> tuple[float, ...]:
        prior = self._probe.prior
        drawn = [prior.plain(int(_BLIND * _QUANTILES))]
        values, moves = self._runs.get(at, (np.zeros(1), np.zeros(0)))
        if moves.any():
            # The sign that the best value lacks is more often a mirror image than a rival.
            weights = moves * np.where(values[1:] * self._probe.base[at] > 0, 1, 0.5)
            edges = np.append(0, np.cumsum(weights))
            shares = np.linspace(0, edges[-1], int(_SURVEYED * _QUANTILES) + 2)[1:-1]
            gap = np.searchsorted(edges, shares) - 1
            drawn.append(
                _between(values[gap], values[gap + 1], (shares - edges[gap]) / weights[gap])
            )
        if np.isfinite(known := prior.known[at]) and known:
            drawn.append(known * np.geomspace(0.2, 5, int(_GUESSED * _QUANTILES)))
        return tuple(np.sort(prior.within_bounds(np.concatenate(drawn), at)).tolist())

    @np.errstate(all="ignore")
    def sites(self, name: str) -> tuple[BalancePoint, ...]:
        if name not in self._sites:
            quantiles = self._quantiles(self._probe.names.index(name))
            among = BalancePoint("among", var(self._variables[0]), quantiles=quantiles)
            self._sites[name] = (among, *self.landmarks.sites(name))
        return self._sites[name]
