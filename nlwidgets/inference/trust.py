"""What a fit's flags still allow to be said, of its coefficients and of functions of them.

A function's gradient is sparse: `slopes` (terms, k) with the coefficient that each belongs to in
`index` (terms, k), where -1 stands for none.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nlwidgets.arrays import Array, Matrix
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.objective import ONE_SET
from nlwidgets.inference.bias import recentring
from nlwidgets.inference.distributions import Reference
from nlwidgets.inference.flag import NOTICES, Flag, under, without_limits, without_se
from nlwidgets.inference.restricted import Restricted, restricted
from nlwidgets.inference.satterthwaite import Beside, coefficient_reference, reference
from nlwidgets.thresholds import ESTIMABLE_DRIFT

#: With one of these, the estimates are not an optimum that anything can be inferred from.
VOIDING = frozenset({"not_converged", "degenerate"})


def involves(mask: Array, index: Array) -> Array:
    """Whether each function uses any of the masked coefficients."""
    return np.asarray(np.append(mask, False)[index].any(axis=0))


@dataclass(frozen=True, eq=False)
class Trust:
    solution: Solution
    flags: tuple[Flag, ...]
    #: Whether the errors' parameters are taken as known, and the estimates as unbiased.
    is_plain: bool = False

    def _under(self, *codes: str) -> tuple[Flag, ...]:
        return tuple(flag for flag in self.flags if flag.code in codes)

    @property
    def doubts(self) -> tuple[Flag, ...]:
        return tuple(flag for flag in self.flags if flag.code not in NOTICES)

    @property
    def is_void(self) -> bool:
        return bool(self._under(*VOIDING))

    @cached_property
    def no_se(self) -> Array:
        return without_se(self.flags, self.solution)

    @cached_property
    def no_limits(self) -> Array:
        return without_limits(self.flags, self.solution)

    @cached_property
    def uninterpretable(self) -> Array:
        """Coefficients of which no combination means anything either."""
        return without_limits(self._under(*VOIDING, "no_response"), self.solution)

    @cached_property
    def unbounded(self) -> Array:
        """(p, 2): the sides on which the data set no 95% limit."""
        sides = np.zeros((len(self.solution.theta), 2), dtype=bool)
        for flag in self.flags:
            if flag.sides:
                sides[under({flag.code}, (flag,), self.solution)] = flag.sides
        return sides

    @cached_property
    def _blind_move(self) -> tuple[Array, Array]:
        """A random move r of the coefficients, and r - inverse(J'J) J'J r, which no row feels."""
        solution, inverse = self.solution, self.solution.tangent_inverse
        form = solution.objective.form
        with np.errstate(all="ignore"):
            gram = solution.objective.gram(solution.point[None], ONE_SET)
        scale = form.scale(gram)[0]
        scale = np.where(scale > 0, scale, 1 + np.abs(solution.point))
        move = scale * inverse.lost * np.random.default_rng(0).uniform(0.5, 1.5, len(scale))
        blind = move - inverse.times(form.times(gram, move[None])[0])
        return np.append(move, 0), np.append(blind * inverse.lost, 0)

    def estimable(self, slopes: Array, index: Array) -> Array:
        """Whether each function is the same for all coefficients that give the same fit."""
        if not self.solution.inverse.lost.any():
            return np.ones(slopes.shape[1], dtype=bool)
        move, blind = self._blind_move
        change = np.abs(np.sum(slopes * blind[index], axis=0))
        return np.asarray(change <= ESTIMABLE_DRIFT * np.abs(slopes * move[index]).sum(axis=0))

    @np.errstate(all="ignore")
    def se(self, slopes: Array, index: Array) -> Array:
        """Delta-method standard errors of functions that may reach across groups."""
        covariance = self.solution.covariance
        factor = np.vstack([covariance.factor, np.zeros(covariance.factor.shape[1])])
        block = np.append(covariance.block, -1)[index]
        common, own = np.split(slopes[..., None] * factor[index], [covariance.shared], axis=2)
        within = np.einsum("tkj,ukj,tuk->k", own, own, block[:, None] == block)
        return np.sqrt(np.maximum(np.sum(common.sum(axis=0) ** 2, axis=1) + within, 0))

    @property
    def _uses_plain_t(self) -> bool:
        return self.is_void or (self.is_plain and self.solution.errors.is_estimated)

    @property
    def restricted(self) -> Restricted | None:
        return None if self._uses_plain_t else restricted(self.solution)

    @cached_property
    def recentring(self) -> Array:
        """What is added to the coefficients to take out their bias. It is usually zero."""
        if self.is_void or self.is_plain:
            return np.zeros(len(self.solution.theta))
        return recentring(self.solution)

    @np.errstate(all="ignore")
    def _recentred(self, student: Reference, move: Callable[[], Array], se: Array) -> Reference:
        if not self.recentring.any():
            return student
        return replace(student, offset=np.nan_to_num(move() / se, posinf=0, neginf=0))

    @property
    def is_corrected(self) -> bool:
        """Whether its tests and Wald limits are wider than estimate ± t·SE."""
        if self.restricted is not None:
            return True
        solution, plain = self.solution, Reference(self.solution.test_df)
        return not self._uses_plain_t and coefficient_reference(solution, ONE_SET) != plain

    def for_method(self, method: str | None) -> "Trust":
        """Wald's limits, if asked for by name, are those of any other program. With random effects
        those have no sound degrees of freedom."""
        errors, is_wald = self.solution.errors, isinstance(method, str) and method == "wald"
        return replace(self, is_plain=True) if is_wald and not errors.effect_names else self

    def reference(
        self, gradient: Callable[[], Matrix], se: Array, beside: Beside | None = None
    ) -> Reference:
        if self._uses_plain_t:
            return Reference(self.solution.test_df)
        student = reference(self.solution, gradient, se, beside)
        # Beside the scatter of a new value, or the doubt of one unit's effects, the bias is slight.
        if beside is not None:
            return student
        return self._recentred(student, lambda: gradient() @ self.recentring, se)

    def coefficient_reference(self, which: Array) -> Reference:
        if self._uses_plain_t:
            return Reference(self.solution.test_df)
        student, se = coefficient_reference(self.solution, which), self.solution.covariance.se
        return self._recentred(student, lambda: self.recentring[which], se[which])
