"""The search of a sum of terms, such as peaks, waves or exponentials, one term at a time.

Terms are added where the residuals ask for them, and all are refitted after each (orthogonal least
squares; Chen, Billings and Luo 1989). A drawn term with columns C is worth r'C (C'C)^-1 C'r, once C
has lost what the terms in the curve can do already. Then the terms that are least needed are
dropped, and put where they do more good or used to split another, for as long as that helps.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.linalg.small_systems import reciprocal
from nlwidgets.engine.lsq.bounds import Limits
from nlwidgets.engine.lsq.levenberg_marquardt import descend
from nlwidgets.engine.mean.terms import Term
from nlwidgets.engine.problem.objective import ONE_SET, Objective
from nlwidgets.engine.starts.degeneracy import REGULAR, degeneracy_of
from nlwidgets.engine.starts.draws import StartSampler
from nlwidgets.engine.starts.methods.subset_selection import best_subsets
from nlwidgets.engine.starts.optima import best_draws
from nlwidgets.engine.starts.patterns import pattern_left
from nlwidgets.formula.derive import limit_slopes
from nlwidgets.thresholds import SOME_PATTERN

_DRAWS = 128
_SHAPES = 8
#: How many times the others' mean distance from the usual value makes a term an odd one.
_ODD = 6
#: The square of a height over its standard error, beyond which no move can do without the term.
_NEEDED = 100


@dataclass(frozen=True)
class Sums:
    """Curves (k, p), and which of the terms (k, terms) each has. The others' heights are zero."""

    theta: Array
    present: Array
    value: Array

    def __getitem__(self, at: Array | slice | list[int]) -> "Sums":
        return Sums(self.theta[at], self.present[at], self.value[at])

    @staticmethod
    def joined(parts: Sequence["Sums"]) -> "Sums":
        arrays = zip(*((one.theta, one.present, one.value) for one in parts), strict=True)
        return Sums(*map(np.concatenate, arrays))


def _as_least_squares(objective: Objective) -> Objective:
    """A family's deviance, roughly."""
    if (family := objective.family) is None:
        return objective
    roots = np.ones(objective.y.shape) if objective.root_weights is None else objective.root_weights
    variance = family.variance(family.rough_mean(objective.y, roots**2), objective.extra)
    return replace(objective, family=None, root_weights=roots / np.sqrt(variance))


def _rows_under(columns: Array) -> Array:
    """About how many rows see each of these columns of unit length."""
    squares = np.square(columns)
    return reciprocal(np.vecdot(squares, squares))


class SumSearch:
    """For one ungrouped data set. `full` is the objective that `objective` is a subsample of.

    `grown` yields the best curve with one term, with two, and so on, and `mended` improves any.
    """

    def __init__(
        self,
        objective: Objective,
        full: Objective,
        terms: tuple[Term, ...],
        rng: np.random.Generator,
        sign: int = 0,
    ) -> None:
        """With a `sign`, the heights that may have it do."""
        mean, self.terms, self.rng, self.full = objective.mean, terms, rng, full
        self.heights = [[mean.names.index(name) for name in term.heights] for term in terms]
        self.shaping = [[mean.names.index(name) for name in term.shaping] for term in terms]
        self.owns = np.array([np.isin(mean.names, term.names) for term in terms])
        self.is_height = np.isin(mean.names, [name for term in terms for name in term.heights])
        self.objective = replace(
            _as_least_squares(objective), mean=replace(mean, limits=self._limits(mean.limits, sign))
        )
        lower, upper = mean.limits.lower, mean.limits.upper
        kinds = [
            (term.kind, *lower[own], *upper[own])
            for term, own in zip(terms, self.owns, strict=True)
        ]
        self.kinds = np.array([kinds.index(kind) for kind in kinds])

    def _limits(self, limits: Limits, sign: int) -> Limits:
        """Every height may be zero."""
        lower = np.where(self.is_height, np.minimum(limits.lower, 0), limits.lower)
        upper = np.where(self.is_height, np.maximum(limits.upper, 0), limits.upper)
        single = [heights[0] for heights in self.heights if len(heights) == 1]
        for at in single if sign else ():
            if lower[at] < 0 < upper[at]:
                (lower if sign > 0 else upper)[at] = 0
        below, above = np.array([limits.strict_lower, limits.strict_upper]) & ~self.is_height
        return Limits(lower, upper, below, above, limits.conditions)

    def _free(self, present: Array) -> Array:
        return np.asarray(~(~present @ self.owns))

    def _descended(
        self,
        theta: Array,
        present: Array,
        steps: int,
        tolerance: float = 1e-4,
        damping: float = 1e-2,
    ) -> Sums:
        free = self._free(present)
        theta = np.where(self.is_height & ~free, 0.0, theta)
        ended = descend(
            self.objective,
            theta,
            free=free,
            project=True,
            steps=steps,
            tolerance=tolerance,
            damping=damping,
        )
        return Sums(ended.theta, present, ended.value)

    def _best(self, sums: Sums, count: int = 1) -> Sums:
        return sums[np.argsort(sums.value, kind="stable")[:count]]

    def empty(self) -> Sums:
        """The curve with no terms, and with values for them at which it is defined."""
        objective, present = self.objective, np.zeros((1, len(self.terms)), dtype=bool)
        draws = StartSampler(objective, self.full, self.rng).draw(ONE_SET, 32)
        draws[..., self.is_height] = 0
        theta = best_draws(objective, draws, ONE_SET, 1, self._free(present)[0])[0]
        return self._descended(theta, present, 3)

    def whole(self, theta: Array) -> Sums:
        """A curve (1, p) that has all the terms."""
        return self._descended(theta, np.ones((1, len(self.terms)), dtype=bool), 0)

    def valued(self, one: Sums) -> Sums:
        """A curve that was found on other rows."""
        return replace(one, value=self.objective.value(one.theta, ONE_SET))

    def narrowest(self, one: Sums) -> float:
        """About how many rows see the narrowest of the curve's terms."""
        heights = [self.heights[term][0] for term in np.flatnonzero(one.present[0])]
        columns = self.objective.stack(one.theta, ONE_SET)[heights, 0]
        return float(_rows_under(columns / np.linalg.norm(columns, axis=1, keepdims=True)).min())

    def _drawn(self, one: Sums, term: int, residuals: Array, size: int = _DRAWS) -> Array:
        """(draws, p): the curve, with other shapes for this term, mostly where residuals are."""
        objective, mean, theta = self.objective, self.objective.mean, one.theta
        left = replace(objective, y=objective.y - objective.fitted(theta, ONE_SET))
        whole = left
        if mean.shape.phases and self.full.rows > objective.rows:
            whole = replace(self.full, y=self.full.y - self.full.fitted(theta, ONE_SET))
        sampler = StartSampler(left, whole, self.rng, np.abs(residuals[1:] + residuals[:-1]) ** 2)
        # What the terms share has no effect until there is one, and so is drawn with the first.
        own = self.owns[term] | (~self.owns.any(axis=0) & ~one.present.any())
        draws = sampler.redraw(theta[0], own & ~self.is_height, size)
        if (peers := np.flatnonzero(one.present[0] & (self.kinds == self.kinds[term]))).size:
            # A new term is often like an old one in some way, as in its width.
            shaping = self.shaping[term]
            old = theta[0, np.array([self.shaping[k] for k in peers])][
                self.rng.integers(len(peers), size=size)
            ]
            copied = self.rng.random(old.shape) < 0.3
            copied &= ~copied.all(axis=1, keepdims=True)
            draws[:, shaping] = np.where(copied, old, draws[:, shaping])
        return draws

    def _columns(self, draws: Array, term: int) -> tuple[Array, Array]:
        """What each of the term's heights multiplies (draws, heights, rows), whitened and then
        divided by its length; and those lengths."""
        objective, mean = self.objective, self.objective.mean
        varies = (draws != draws[0]).any(axis=0)
        values = {
            n: draws[: None if varies[at] else 1, at, None] for at, n in enumerate(mean.names)
        }
        columns = np.empty((len(draws), len(self.heights[term]), objective.rows))
        for at, name in enumerate(self.terms[term].heights):
            columns[:, at] = mean.function.slope(objective.variables, values, name)
        roots = objective.root_weights
        columns = columns if roots is None else columns * roots
        lengths = np.sqrt(np.vecdot(columns, columns))
        columns *= reciprocal(lengths)[..., None]
        columns[~np.isfinite(lengths)] = 0
        return columns, lengths

    def _additions(self, one: Sums, term: int, count: int) -> Array:
        """(at most 2 count, p): the curve with the most promising draws of an absent term."""
        objective, mean = self.objective, self.objective.mean
        stack, free = objective.stack(one.theta, ONE_SET)[:, 0], self._free(one.present)[0]
        draws, heights = self._drawn(one, term, stack[-1]), self.heights[term]
        columns, lengths = self._columns(draws, term)
        sound = np.ones(len(draws), dtype=bool)
        if mean.shape.centres:
            sound &= _rows_under(columns[:, 0]) > 2
        order = np.concatenate([np.flatnonzero(free & way) for way in (mean.linear, ~mean.linear)])
        basis, chosen = np.linalg.qr(stack[order].T)[0], []
        # The others may change only their heights, or also give way, as they do to a shoulder.
        for known, ridge in ((np.count_nonzero(free & mean.linear), 1e-6), (len(order), 1e-3)):
            shared = (columns.reshape(-1, objective.rows) @ basis[:, :known]).reshape(
                *lengths.shape, -1
            )
            gram = columns @ columns.swapaxes(1, 2) - shared @ shared.swapaxes(1, 2)
            pull = columns @ stack[-1] - shared @ (stack[-1] @ basis[:, :known])
            size = np.linalg.solve(gram + ridge * np.eye(len(heights)), pull[..., None])[..., 0]
            tried = draws.copy()
            tried[:, heights] = limit_slopes(size / lengths)
            tried = objective.limits.inside(tried)
            usable = sound & (tried[:, heights] != 0).any(axis=1)
            if objective.limits.conditions:
                usable &= mean.obeys_conditions(tried)
            gain = np.where(usable, np.vecdot(size, pull), 0.0)
            for _ in range(count):
                chosen.append(tried[best := np.argmax(gain)])
                # The next is to be another term, and not this one again.
                gain = gain * (1 - np.square(columns @ columns[best, 0]).sum(axis=1).clip(0, 1))
                sound[best] = False
        return np.array(chosen)

    def _splits(self, one: Sums, term: int, count: int) -> Array:
        """The curve with one of its terms made into two, which differ in one parameter."""
        objective, theta = self.objective, one.theta[0]
        stack, tries = objective.stack(one.theta, ONE_SET)[:-1, 0], []
        for peer in np.flatnonzero(one.present[0] & (self.kinds == self.kinds[term])):
            heights, shaping = self.heights[peer], self.shaping[peer]
            curve = theta[heights] @ stack[heights]
            halved = theta.copy()
            halved[heights] = halved[self.heights[term]] = theta[heights] / 2
            halved[self.shaping[term]] = theta[shaping]
            for at, twin in zip(shaping, self.shaping[term], strict=True):
                step = 0.3 * np.linalg.norm(curve) / np.linalg.norm(stack[at])
                tries.append(halved.copy())
                tries[-1][[at, twin]] += -step, step
        starts = objective.limits.inside(np.reshape(tries, (-1, len(theta))))
        starts = starts[np.isfinite(starts).all(axis=1)]
        if len(starts) <= count:
            return starts
        present = np.tile(one.present | (np.arange(len(self.terms)) == term), (len(starts), 1))
        return self._best(self._descended(starts, present, 2), count).theta

    def _with_one_more(
        self, sums: Sums, count: int, splits: int, steps: int, among: Array | bool = True
    ) -> Sums:
        """Each curve with each kind of term that it lacks, in several ways."""
        parts = []
        for one in (sums[[at]] for at in range(len(sums.value))):
            (absent,) = (~one.present[0] & among).nonzero()
            for term in absent[np.unique(self.kinds[absent], return_index=True)[1]]:
                starts = self._additions(one, term, count)
                if splits:
                    starts = np.vstack([starts, self._splits(one, term, splits)])
                present = one.present | (np.arange(len(self.terms)) == term)
                parts.append(Sums(starts, present.repeat(len(starts), 0), starts[:, 0]))
        tries = Sums.joined(parts)
        return self._descended(tries.theta, tries.present, steps)

    def grown(self, one: Sums, varied: bool = False, among: Array | bool = True) -> Iterator[Sums]:
        """The curve with ever more of its terms. If `varied`, each call takes another way."""
        # A term that has no like is usually a baseline, whose place a broad peak should not take.
        turns = np.bincount(self.kinds)[self.kinds]
        if varied and self.rng.random() < 0.6:
            turns = self.rng.integers(3, size=len(turns))
        while (absent := ~one.present[0] & among).any() and np.isfinite(one.value[0]):
            due = absent & (turns == turns[absent].min())
            tries = self._with_one_more(
                one, 1 + varied, 0, self.rng.choice([1, 3, 6]) if varied else 4, due
            )
            # Any addition that gains a good part of what the best does may be the right one.
            gains = (one.value - tries.value) * self.rng.uniform(
                1 - 0.7 * varied, 1, len(tries.value)
            )
            yield (one := tries[np.argsort(-gains, kind="stable")[:1]])

    def _shapes(self, one: Sums, term: int, stack: Array, widest: float) -> tuple[Array, int]:
        """Promising draws of a term, from narrow to wide, and the parameter that moves it most."""
        draws = self._drawn(one, term, stack[-1], 2 * _DRAWS)
        columns = self._columns(draws, term)[0][:, 0]
        edges = np.geomspace(max(widest / 25, 2), widest, _SHAPES + 1)
        band = np.searchsorted(edges, _rows_under(columns))
        gains = np.abs(columns @ stack[-1]) * (band == np.arange(1, _SHAPES + 1)[:, None])
        shapes, mean = draws[gains.argmax(axis=1)[gains.any(axis=1)]], self.objective.mean
        places = {name for x in self.objective.variables for name in mean.function.places(x)}
        moving = [at for at in self.shaping[term] if mean.names[at] in places]
        if len(moving) == 1:
            return shapes, moving[0]
        best, likeness = draws[gains.max(axis=0).argmax()], []
        for at in self.shaping[term]:
            columns = self._columns(np.where(np.arange(mean.size) == at, draws[:32], best), term)[0]
            columns = columns[columns[:, 0].any(axis=1), 0]
            likeness.append(np.abs(columns @ columns.T).mean() if len(columns) > 1 else 1.0)
        return shapes, self.shaping[term][np.argmin(likeness)]

    def placed(self, one: Sums) -> Sums:
        """With all the peaks of the commonest kind at once, given one shape and the best places.

        Added one by one, an early peak would spread over several that overlap.
        """
        objective, like = self.objective, self.kinds == np.bincount(self.kinds).argmax()
        term, count = int(like.argmax()), int(like.sum())
        if objective.mean.shape.phases or len(self.heights[term]) > 1 or count < 2:
            return one
        one = [one, *self.grown(one, among=~like)][-1]
        stack = objective.stack(one.theta, ONE_SET)[:, 0]
        shapes, place = self._shapes(one, term, stack, 1.2 * objective.rows / count)
        if not len(shapes) or np.isinf(one.value[0]):
            return one
        sampler, moves = (
            StartSampler(objective, rng=self.rng, focus=np.ones(objective.rows - 1)),
            np.arange(len(stack) - 1) == place,
        )
        draws = np.where(moves, sampler.redraw(shapes[-1], moves, 40 + 10 * count), shapes[:, None])
        basis = np.linalg.qr(stack[:-1][self._free(one.present)[0] & stack[:-1].any(axis=1)].T)[0]
        residuals, grams, pulls = stack[-1] - basis @ (stack[-1] @ basis), [], []
        for some in draws:
            columns = self._columns(some, term)[0][:, 0]
            # Far tails are nothing to the fit, and their products are slow denormal numbers.
            columns[np.abs(columns) < 1e-12] = 0
            shared = columns @ basis
            grams.append(columns @ columns.T - shared @ shared.T)
            pulls.append(columns @ residuals)
        height = self.heights[term][0]
        lower, upper = objective.limits.lower[height], objective.limits.upper[height]
        signs = np.array([-1, 0, 1])[[lower < 0, lower < 0 < upper, upper > 0]]
        chosen, explained = best_subsets(np.array(grams), np.array(pulls), signs, count)
        best = np.unique(-explained.ravel().astype(np.float32), return_index=True)[1][:3]
        starts = one.theta.repeat(len(best), 0)
        for start, (shape, sign) in zip(
            starts, np.transpose(np.divmod(best, len(signs))), strict=True
        ):
            peaks = draws[shape, chosen[shape, sign]]
            peaks = peaks[peaks[:, place].argsort()]
            start[[self.shaping[k] for k in np.flatnonzero(like)]] = peaks[:, self.shaping[term]]
        present = (one.present | like).repeat(len(best), 0)
        tries = self._descended(starts, present, 5, damping=0.1)
        return self._best(tries) if np.isfinite(tries.value).any() else one

    def _is_regular(self, sums: Sums) -> Array:
        # Absent terms may lie anywhere, so only whole curves can be judged.
        if not sums.present.all():
            return np.ones(len(sums.value), dtype=bool)
        return np.asarray(degeneracy_of(self.full, sums.theta, 0 * sums.value.argsort()) == REGULAR)

    def needs_every_term(self, one: Sums) -> bool:
        """Whether it has none that the others could stand in for."""
        objective, free = self.objective, self._free(one.present)
        gram = objective.gram(one.theta, ONE_SET)
        se = objective.form.moves(gram, objective.form.scale(gram) * free).diagonal(0, 1, 2)
        needed = np.square(one.theta / se)[0] * objective.rows / one.value[0] > _NEEDED
        return bool((self.owns & self.is_height & needed).any(axis=1)[one.present[0]].all())

    def _is_plainly_right(self, one: Sums) -> bool:
        return self.needs_every_term(one) and pattern_left(self.objective, one.theta) < SOME_PATTERN

    def _overlaps_and_blame(self, theta: Array) -> tuple[Array, Array]:
        """How far each two terms lie on the same rows, and the mean square residual under each."""
        stack = self.objective.stack(theta, ONE_SET)[:, 0]
        sizes = np.abs(stack[[heights[0] for heights in self.heights]])
        sizes = limit_slopes(sizes / np.linalg.norm(sizes, axis=1, keepdims=True))
        return sizes @ sizes.T, np.square(sizes) @ np.square(stack[-1])

    def _peers(self, one: Sums, term: int) -> Array:
        """(terms, shaping): the parameters of the terms of this one's kind that the curve has."""
        peers = np.flatnonzero(one.present[0] & (self.kinds == self.kinds[term]))
        return np.array([self.shaping[k] for k in peers])

    def _odd_ones(self, one: Sums) -> list[int]:
        """The terms with a parameter far from their peers', as a peak with a needle on top has."""
        odd = []
        for term in np.flatnonzero(one.present[0]).tolist():
            values = one.theta[0, self._peers(one, term)]
            usual = np.sort(values, axis=0)[len(values) // 2]
            spread = np.abs(values - usual).mean(axis=0) * len(values)
            gap = np.abs(one.theta[0, self.shaping[term]] - usual)
            if len(values) > 2 and (gap > _ODD * (spread - gap) / (len(values) - 1)).any():
                odd.append(term)
        return odd

    def _reshapings(self, one: Sums, term: int, in_all: bool) -> Iterator[tuple[Array, Array]]:
        """Parameters, and other values to try for them."""
        theta, peers, own = one.theta[0], self._peers(one, term), np.array(self.shaping[term])
        usual = np.median(theta[peers], axis=0)
        for role in np.eye(len(own), dtype=bool):
            yield own[role], -theta[own[role]]
            for some in (role, ~role):
                yield (peers[:, some], usual[some]) if in_all else (own[some], usual[some])
            for sign in (1, -1) if in_all else ():
                yield peers[:, role], sign * np.abs(theta[peers[:, role]])
        for other in np.flatnonzero(one.present[0] & (self.kinds != self.kinds[term])):
            pairs = np.array(list(zip(own, self.shaping[other], strict=False)))
            yield pairs, theta[pairs[:, ::-1]]

    def _reshaped(self, one: Sums, blamed: Array) -> Sums:
        """A peak may be in the right place, and yet lean the wrong way or be of the wrong kind.

        So parameters are negated, or made like those of their peers, in a blamed term or in all; or
        a blamed term changes places with one of another kind.
        """
        tries = []
        for term, in_all in [(blamed[0], True), *((term, False) for term in blamed)]:
            for at, values in self._reshapings(one, term, in_all):
                tries.append(one.theta[0].copy())
                tries[-1][at] = values
        starts = self.objective.limits.inside(np.unique(tries, axis=0))
        ended = self._descended(starts, one.present.repeat(len(starts), 0), 3)
        # Many changes lead straight back, and would crowd out those that lead elsewhere.
        rank = np.round(np.log(ended.value / one.value), 2)
        best = ended[np.unique(np.where(rank == 0, np.inf, rank), return_index=True)[1][:6]]
        return self._descended(best.theta, best.present, 6)

    def _moved(self, one: Sums, blamed: Array) -> Sums:
        """With a term that is little needed, or a blamed one, dropped and added afresh."""
        (present,) = one.present[0].nonzero()
        fewer = one.present & (np.arange(len(self.terms)) != present[:, None])
        dropped = self._descended(one.theta.repeat(len(fewer), 0), fewer, 4)
        chosen = np.union1d(
            dropped.value.argsort(kind="stable")[:2], present.searchsorted(blamed[:1])
        )
        chosen = chosen[np.isfinite(dropped.value[chosen])]
        return self._with_one_more(dropped[chosen], 2, 2, 6) if chosen.size else one

    def mended(self, one: Sums) -> Sums:
        """With terms moved and reshaped, until that no longer helps."""
        one, idle = self._descended(one.theta, one.present, 20, 1e-5), 0
        for way in islice(cycle((self._reshaped, self._moved)), 4 * len(self.terms)):
            if idle == 2 or np.isinf(one.value[0]):
                break
            is_regular, odd = self._is_regular(one)[0], [] if idle else self._odd_ones(one)
            if is_regular and not odd and self._is_plainly_right(one):
                break
            blamed = np.argsort(-self._overlaps_and_blame(one.theta)[1], kind="stable")
            blamed = np.array([*odd, *(k for k in blamed if one.present[0, k] and k not in odd)])
            tries = self._best(way(one, blamed[:3]), 3)
            tries = self._descended(tries.theta, tries.present, 15, 1e-5)
            # A spike is not mended by putting it where no row can see it.
            is_seen = [self._overlaps_and_blame(t[None])[1].all() for t in tries.theta]
            regular = self._is_regular(tries) & (is_regular | np.array(is_seen))
            best = tries[np.lexsort((tries.value, ~regular))[:1]]
            gained = (not regular.any(), best.value[0]) < (not is_regular, one.value[0] * 0.999)
            one, idle = (best, 0) if gained else (one, idle + 1)
        return one

    def shaken(self, theta: Array) -> Sums:
        """A whole curve (1, p) without a few terms that may be wrong together."""
        (overlaps, blame), count = self._overlaps_and_blame(theta), len(self.terms)
        first = np.argmax(blame * self.rng.random(count) ** 2)
        ties = overlaps[first] + 0.1 if self.rng.random() < 0.7 else blame
        nearest = np.argsort(-ties * self.rng.uniform(0.3, 1, count))
        present = np.isin(np.arange(count), nearest[self.rng.integers(2, 5) :])
        return self._descended(theta, present[None], 0)

    def completed(self, one: Sums, varied: bool = False) -> Array:
        """(1, p): with all its terms, and mended."""
        return self.mended([one, *self.grown(one, varied)][-1]).theta
