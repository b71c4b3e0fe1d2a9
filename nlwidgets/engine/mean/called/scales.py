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
from nlwidgets.engine.mean.called.landmarks import Landmarks, turns_of
from nlwidgets.engine.mean.called.probing import Probe
from nlwidgets.formula.tree import var

_RUNGS, _PLACES, _REFINED, _ZOOMS = 7, 5, 3, 6
_QUANTILES, _BEYOND = 300, 100
#: A run that moves the curve by less, as a share of the response's spread, has shown little.
_MUTE = 0.3
#: A curve that leaves more of that spread has found nothing.
_LOST = 0.9
#: The shares of the draws that follow the survey, that ignore it, and that lie about a guess.
_SURVEYED, _BLIND, _GUESSED = 0.75, 0.25, 0.5


def _between(low: Array, high: Array, share: Array | float) -> Array:
    """By ratios, where the two have one sign."""
    by_ratio = low * np.abs(high / low) ** share
    return np.where(low * high > 0, by_ratio, low + share * (high - low))


class Survey:
    def __init__(self, probe: Probe, variables: tuple[str, ...]) -> None:
        self._probe, self._variables = probe, variables
        #: For each parameter that was run along: the values, and how far each gap moves the curve.
        self._runs: dict[int, tuple[Array, Array]] = {}
        #: Likewise, values of all the parameters at which the curve turns many times.
        self._wavy: dict[int, Array] = {}
        #: The best values with their curve, and the share of the response's spread that it leaves.
        self._best: tuple[Array, Array] | None = None
        self._left = np.inf
        #: The parameters whose runs have improved the fit.
        self._gainful: set[int] = set()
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
        places += [x[prior.extremes] for x in prior.xs]
        near = now * np.array([0.3, 1, 3])
        values = np.concatenate([rungs, near, *places, [known]])
        lower, upper = prior.lower[at], prior.upper[at]
        if np.isfinite(upper - lower):
            values = np.append(values, np.linspace(lower, upper, 6))
        return np.unique(values[(values >= lower) & (values <= upper)])

    def _further(self, at: int, values: Array, moves: Array, is_poor: bool) -> Array:
        """Inside the largest moves, and beyond the ends if the curve still moves there.

        Negative values often make a solver diverge, so they wait until the positive ones fail.
        """
        prior, sizes = self._probe.prior, np.abs(values[values != 0])
        largest = np.argsort(-moves)[:_REFINED]
        largest = largest[moves[largest] > 0.1 * moves.sum()]
        more = [_between(values[largest], values[largest + 1], 0.5)]
        is_moving = moves > 0.02 * moves.sum()
        more += [
            values[end] * np.array([10, 300])
            for end, way in ((0, -1), (-1, 1))
            if is_moving[end] and values[end] * way > 0
        ]
        if is_moving[min(np.searchsorted(values, 0), len(moves) - 1)]:
            more.append(sizes.min() * np.array([1e-1, 1e-3]))
        if is_poor and np.count_nonzero(values < 0) < 2:
            more.append(-np.geomspace(sizes.min(), sizes.max(), _RUNGS))
        found = np.concatenate(more)
        return np.setdiff1d(found[(found >= prior.lower[at]) & (found <= prior.upper[at])], values)

    def _run_along(self, at: int, linear: list[int]) -> None:
        probe, y = self._probe, self._probe.y[np.isfinite(self._probe.y)]
        more, span, total = self._ladder(at), np.ptp(y), np.linalg.norm(y - y.mean())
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
            misfits = np.linalg.norm(fitted - y, axis=1)
            misfits[np.isnan(misfits)] = np.inf
            # The best value is as near to zero as any, or leaves much of the response unexplained.
            least = misfits[min(np.searchsorted(theta[:, at], 0), len(theta) - 1)]
            is_poor = least <= 1.1 * misfits.min() or misfits.min() > 0.7 * total
            if not len(moves) or not len(more := self._further(at, theta[:, at], moves, is_poor)):
                break
        # Of equal fits, one at which the parameter still matters is the better place to go on from.
        is_moving = np.maximum(np.append(moves, 0), np.append(0, moves)) > 0.01 * moves.sum()
        costs = misfits * np.where(is_moving, 1, 1.2) * np.where(theta[:, at] > 0, 1, 2)
        # A slight gain is no reason to go far: it may lead to where the next parameter is mute.
        stays = theta[:, at] == probe.base[at]
        best = np.argmin(costs * np.where(stays, 0.97, 1))
        if misfits[best] < 0.95 * misfits[stays].min(initial=np.inf):
            self._gainful.add(at)
        elif misfits[best] > _LOST * total and stays.any():
            best = np.argmax(stays)
        known = self._runs.get(at)
        if known is None or moves.sum() / total > known[1].sum():
            self._runs[at] = theta[:, at], moves / total
        if (turns >= 4).any() or at not in self._wavy:
            self._wavy[at] = theta[turns >= 4]
        if np.isfinite(misfits[best]):
            (curve,) = probe.curves(theta[[best]])
            if probe.is_lively(curve):
                probe.move_to(theta[best], curve)
                if misfits[best] / total < self._left:
                    self._left, self._best = misfits[best] / total, (probe.base, curve)

    def _climb_stairs(self, names: list[str]) -> None:
        """Close in on each parameter that has no slope to follow, such as the place of a jump."""
        probe, y = self._probe, self._probe.y[np.isfinite(self._probe.y)]
        linear = [probe.names.index(name) for name in probe.linear_among(names)]
        live = [at for at, (_, moves) in self._runs.items() if moves.any() and at not in linear]
        steps = np.diag(1e-6 * probe.sizes(probe.base[None, None])[0, 0])[live]
        is_flat = (probe.curves(probe.base + steps) == probe.curve).all(axis=1)
        stairs = [at for at, flat in zip(live, is_flat, strict=True) if flat]
        for at in stairs * min(len(stairs), 2):
            self._has_rest = not linear or probe.has_rest([probe.names[one] for one in linear], {})
            values, now = self._runs[at][0], probe.base[at]
            low, high = (
                values[values < now][-2:].min(initial=now),
                values[values > now][:2].max(initial=now),
            )
            for _ in range(_ZOOMS):
                theta = np.tile(probe.base, (10, 1))
                theta[1:, at] = np.linspace(low, high, 9)
                fitted, solved, _ = self._fitted(theta, linear)
                best = np.argmin(np.nan_to_num(np.linalg.norm(fitted - y, axis=1), nan=np.inf))
                theta[best, linear] = solved[best]
                if best and probe.is_lively(curve := probe.curves(theta[[best]])[0]):
                    probe.move_to(theta[best], curve)
                gap, now = (high - low) / 6, probe.base[at]
                low, high = max(now - gap, low), min(now + gap, high)

    def _wake(self, mute: list[int], size: float) -> None:
        """Two widths that are both far too large hide each other, so they are reset together."""
        probe, theta = self._probe, self._probe.base.copy()
        theta[mute] = probe.prior.within_bounds(size * np.linspace(0.8, 1.2, len(mute)), mute)
        (curve,) = probe.curves(theta[None])
        if probe.is_lively(curve):
            probe.move_to(theta, curve)

    @np.errstate(all="ignore")
    def run(self) -> None:
        probe, y = self._probe, self._probe.y[np.isfinite(self._probe.y)]
        if len(y) < 3 or not np.ptp(y):
            return
        names = [name for name, free in zip(probe.names, probe.prior.free, strict=True) if free]
        probe.look_around()
        span = np.ptp(probe.xs[0]) or 1.0
        for size in (None, span / 15, 2 / span):
            linear = probe.linear_among(names)
            left = [probe.names.index(name) for name in names if name not in linear]
            mute = [at for at in left if at not in self._runs or self._runs[at][1].sum() < _MUTE]
            mute += [at for at in left if self._left > 0.7 and at not in (*self._gainful, *mute)]
            if size is not None:
                # A parameter may have had no effect only because another one was far off.
                if not mute or (
                    self._is_explained
                    and all(at in self._runs and self._runs[at][1].any() for at in mute)
                ):
                    break
                if self._left > _LOST and size == 2 / span:
                    probe.look_around(afresh=True)
                elif not self._is_explained:
                    self._wake(mute, size)
                linear = probe.linear_among(names)
                left = [at for at in left if probe.names[at] not in linear]
                left = [at for at in left if at in mute or not self._is_explained]
            self._has_rest = not linear or probe.has_rest(linear, {})
            for at in left:
                self._run_along(at, [probe.names.index(name) for name in linear])
        if self._best is not None and self._best[0] is not probe.base:
            probe.move_to(*self._best)
        self._climb_stairs(names)
        _ = probe.noise
        probe.caller.doubt_habits()

    @property
    def _is_explained(self) -> bool:
        """Whether the best curve leaves so little of the response that its signs are likely."""
        return self._left < 0.3

    @property
    def saw_waves(self) -> bool:
        return any(map(len, self._wavy.values()))

    @property
    def best(self) -> dict[str, float]:
        """Where the survey ended, or before one, where the function first drew a curve."""
        return dict(zip(self._probe.names, self._probe.base.tolist(), strict=True))

    @cached_property
    def reach(self) -> Array:
        """For each parameter, a size far beyond any at which it was seen to move the curve."""
        reach, prior = np.full(len(self._probe.names), np.inf), self._probe.prior
        for at, (values, moves) in self._runs.items():
            is_moving = moves > 0.01 * moves.sum()
            if moves.sum() > _MUTE and not is_moving[-1]:
                ends = [*values[:-1][is_moving], *values[1:][is_moving], prior.known[at]]
                reach[at] = _BEYOND * np.nanmax(
                    np.abs([*ends, *(np.ptp(x) for x in self._probe.xs)])
                )
        return reach

    @cached_property
    def landmarks(self) -> Landmarks:
        return Landmarks(self._probe, self._variables, self._wavy)

    def _quantiles(self, at: int) -> tuple[float, ...]:
        prior = self._probe.prior
        drawn = [prior.plain(int(_BLIND * _QUANTILES))]
        values, moves = self._runs.get(at, (np.zeros(1), np.zeros(0)))
        if self._probe.base[at] > 0 and self._is_explained:
            drawn[0] = np.abs(drawn[0])
        if moves.any():
            # The sign that the best value lacks is more often a mirror image than a rival.
            weights = moves * np.where(
                values[1:] * self._probe.base[at] > 0, 1, 0.1 if self._is_explained else 0.5
            )
            edges = np.append(0, np.cumsum(weights))
            count = _SURVEYED * _QUANTILES * min(moves.sum() / _MUTE, 1)
            shares = np.linspace(0, edges[-1], int(count) + 2)[1:-1]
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
