"""An SD for each response, beside any variance function (as nlme's varComb with varIdent).

SD = sigma * ratio[response] * g(v). Where v is the fitted value, it is taken as a share of the
response's largest value, so that one set of parameters can serve responses in any units. `eta`
holds the function's parameters and then the log ratios, which are relative to `Responses.units`.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.data.labels import Factor
from nlwidgets.engine.error_models.variance_functions import VarianceStructure
from nlwidgets.engine.responses import RESPONSE, Responses, as_one
from nlwidgets.engine.rows import Rows
from nlwidgets.errors import InputError, listing
from nlwidgets.variance import Constant, PerGroup, Variance


@dataclass(frozen=True, eq=False)
class ResponseVariances(VarianceStructure):
    """Its own fields, like `function`, are those of the part that lies `beside` the ratios."""

    beside: VarianceStructure = field(kw_only=True)
    responses: Factor = field(kw_only=True)
    #: For each response, its largest value.
    sizes: Array = field(kw_only=True)
    #: What each parameter is multiplied by when it is reported.
    scales: Array = field(kw_only=True)
    #: The responses that have a ratio: all but the first, unless strata already part them.
    free: Array = field(kw_only=True)

    @classmethod
    def of(
        cls, function: Variance | None, factors: tuple[str, ...], rows: Rows, responses: Responses
    ) -> "ResponseVariances":
        which, units = rows.factors[RESPONSE], responses.units
        assert units is not None
        if lonely := [which.levels[at] for at in np.flatnonzero(np.bincount(which.codes) < 2)]:
            raise InputError(
                f"One value shows no scatter, and {listing(lonely)} has only one. Leave that "
                "response out, or give all the responses one SD with `variance=nl.Constant()`."
            )
        if function is None or function == PerGroup(RESPONSE):
            function, factors = Constant(), ()
        beside = VarianceStructure.on(function, factors, rows).checked()
        free, scales = np.arange(1, len(units)), np.ones(len(beside.names))
        if isinstance(function, PerGroup) and RESPONSE in factors:
            of_stratum = units[which.codes[np.unique(beside.strata.codes, return_index=True)[1]]]
            free, scales = free[:0], of_stratum[1:] / of_stratum[0]
        sizes = np.zeros(len(units))
        np.maximum.at(sizes, which.codes, np.abs(rows.numbers[as_one(responses.trees).value]))
        return cls(
            *(function, factors, beside.strata, beside.covariate),
            beside=beside,
            responses=which,
            sizes=np.where(sizes > 0, sizes, 1.0),
            scales=np.append(scales, units[free]),
            free=free,
        )

    def for_rows(self, rows: Rows) -> "ResponseVariances":
        beside, which = self.beside.for_rows(rows), rows.factors[RESPONSE]
        return replace(
            self, strata=beside.strata, covariate=beside.covariate, beside=beside, responses=which
        )

    @cached_property
    def names(self) -> tuple[str, ...]:
        labels, own = [self.responses.levels[at] for at in self.free], self.beside.names
        prefix = f"{RESPONSE}=" * any(f"ratio[{label}]" in own for label in labels)
        return (*own, *(f"ratio[{prefix}{label}]" for label in labels))

    @property
    def is_held(self) -> bool:
        return False

    @property
    def rows_per_parameter(self) -> float:
        fewest = float(np.bincount(self.responses.codes).min())
        return min(fewest, self.beside.rows_per_parameter)

    def initial(self) -> Array:
        return np.append(self.beside.initial(), np.zeros(len(self.free)))

    @property
    def logged(self) -> Array:
        return np.append(self.beside.logged, self.free > 0).astype(bool)

    @property
    def ratios(self) -> Array:
        return np.append(self.beside.ratios, self.free > 0)

    def reported(self, eta: Array) -> Array:
        return super().reported(eta) * self.scales

    @cached_property
    def _members(self) -> Array:
        """(ratios, rows)."""
        return 1.0 * (self.responses.codes == self.free[:, None])

    def log_sd(self, eta: Array, fitted: Array) -> tuple[Array, list[Array]]:
        own = len(self.beside.names)
        ratios = eta[:, own:] @ self._members
        if not own:
            return ratios, []
        log_sd, slopes = self.beside.log_sd(eta[:, :own], fitted / self.sizes[self.responses.codes])
        return log_sd + ratios, slopes

    def gradient(self, slopes: list[Array], by_log_sd: Array) -> Array:
        own = [self.beside.gradient(slopes, by_log_sd)] if slopes else []
        return np.concatenate([*own, by_log_sd @ self._members.T], axis=1)

    def information(self, slopes: list[Array], counts: Array) -> Array:
        own, sums = len(self.beside.names), self.gradient(slopes, counts)
        found = -2 * sums[:, :, None] * sums[:, None, :] / counts.sum(axis=1)[:, None, None]
        for at, member in enumerate(self._members, own):
            found[:, at] += 2 * self.gradient(slopes, counts * member)
        found[:, :own, own:] = found[:, own:, :own].swapaxes(1, 2)
        if own:
            found[:, :own, :own] = self.beside.information(slopes, counts)
        return np.asarray(found)
