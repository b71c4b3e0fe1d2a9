"""`nl.loess`: a smooth curve or surface, for when no model is in mind."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nlwidgets.api.arguments import checks_arguments, checks_methods
from nlwidgets.api.options import Data, Date
from nlwidgets.arrays import Array
from nlwidgets.data.dates import date_text
from nlwidgets.data.table import Numbers, Table
from nlwidgets.engine.estimators.solution import critical_value
from nlwidgets.errors import FitWarning, InputError, checked_choice, counted, listing
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.formula.parse import parse_formula
from nlwidgets.formula.text import to_text
from nlwidgets.formula.tree import Node, leaf_names, rewrite, var
from nlwidgets.inference.arguments import checked_level
from nlwidgets.inference.evaluation import new_table
from nlwidgets.report.document import Document, Facts, Paragraph, Printable
from nlwidgets.smoothing import CRITERIA, EXACT_ROWS, Smoother, best_span, span_criteria

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@checks_arguments
def loess(
    formula: str,
    data: Data,
    span: float | str = 0.75,
    degree: int = 2,
    robust: bool = False,
    normalize: bool = True,
    *,
    origin: Date | None = None,
) -> Loess:
    """Local regression of the `data`. `formula` is `y ~ x1 + x2`, with one to four predictors.

    `span` is the share of the rows in each neighbourhood, or the criterion to choose it by: "cv",
    "gcv" or "aicc". `degree` is 1 for local lines and 2 for parabolas. `robust` lessens the pull of
    outliers; with `degree=1` that is lowess. `normalize` puts several predictors on one scale.
    Dates count as days since `origin`.
    """
    table = Table(data)
    response, *predictors = terms = _terms(formula)
    columns = {name: table.numbers(name, origin) for name in leaf_names(terms, "var")}
    used = np.flatnonzero(~np.isnan([column.values for column in columns.values()]).any(axis=0))
    values, index = _evaluated(terms, columns).take(used, axis=1), table.index[used]
    for term, row in zip(terms, values, strict=True):
        _check_usable(term, row, index, must_vary=term is not response)
    criterion = span if isinstance(span, str) and span in CRITERIA else None
    width: Any = 1 if criterion else span
    smoother = Smoother(values[1:], values[0], width, degree, robust, normalize)
    if criterion:
        width = best_span(span_criteria(smoother), criterion)
        smoother = Smoother(values[1:], values[0], width, degree, robust, normalize)
    notes = list(dict.fromkeys(note for column in columns.values() for note in column.notes))
    if len(used) < len(table):
        gaps = [name for name, column in columns.items() if np.isnan(column.values).any()]
        dropped = counted(len(table) - len(used), "row")
        notes.append(f"Left out {dropped} with a missing value in {listing(gaps)}.")
        warnings.warn(" ".join(notes), FitWarning, stacklevel=3)
    origins = {name: column.origin for name, column in columns.items() if column.origin}
    return Loess(smoother, response, predictors, index, origins, notes, criterion)


def _terms(formula: str) -> list[Node]:
    """The response, then the predictors. Every name in them is a column."""
    if not isinstance(formula, str):
        raise InputError('Give loess a formula and then the data: `nl.loess("y ~ x", df)`.')
    response, rest = (rewrite(side, _as_column) for side in parse_formula(formula))
    predictors: list[Node] = []
    while rest.op == "add":
        rest, last = rest.args
        predictors.insert(0, last)
    terms = [response, rest, *predictors]
    if len(set(terms)) < len(terms) or not all(term.variables for term in terms):
        raise InputError("Loess needs a response and distinct predictors, as in `y ~ x1 + x2`.")
    if any(term.op == "mul" and all(arg.variables for arg in term.args) for term in terms[1:]):
        raise InputError(
            "Join the predictors of a loess with `+`: it allows for their interaction by itself. "
            "To smooth against a product, make it a column."
        )
    return terms


def _as_column(node: Node) -> Node:
    if node.op == "call":
        raise InputError(f"`{node.value}` is not a function. Loess takes no model: write `y ~ x`.")
    return var(node.value) if node.op == "name" else node


def _evaluated(terms: Sequence[Node], columns: Mapping[str, Numbers]) -> Array:
    variables = {name: column.values for name, column in columns.items()}
    return np.stack([evaluate(term, variables, {}) for term in terms])


def _check_usable(term: Node, values: Array, index: pd.Index, must_vary: bool) -> None:
    if len(bad := np.flatnonzero(~np.isfinite(values))):
        raise InputError(
            f"`{to_text(term)}` is infinite or undefined in {counted(len(bad), 'row')} "
            f"({values[bad[0]]} in row {index[bad[0]]}). Correct or remove them."
        )
    if must_vary and len(values) > 1 and not np.ptp(values):
        raise InputError(
            f"`{to_text(term)}` is {values[0]:g} in every row, so there is nothing to smooth "
            "along. Choose a predictor that varies."
        )


@checks_methods()
class Loess(Printable):
    """A local regression. Its statistics are computed when they are first asked for."""

    def __init__(
        self,
        smoother: Smoother,
        response: Node,
        predictors: Sequence[Node],
        index: pd.Index,
        origins: Mapping[str, pd.Timestamp],
        notes: Sequence[str],
        criterion: str | None,
    ) -> None:
        self._smoother, self._predictors, self._index = smoother, predictors, index
        self._notes, self._criterion = notes, criterion
        self._labels = [to_text(term) for term in (response, *predictors)]
        self.formula = f"{self._labels[0]} ~ {' + '.join(self._labels[1:])}"
        self.n, self.span, self.degree = smoother.n, smoother.span, smoother.degree
        self.robust, self.origins = smoother.robust, dict(origins)

    @property
    def fitted(self) -> pd.Series:
        """The curve at each row that was used, on the data's index."""
        return pd.Series(self._smoother.fitted, self._index, name="fitted", copy=True)

    @property
    def residuals(self) -> pd.Series:
        """Observed minus fitted."""
        return pd.Series(self._smoother.y - self._smoother.fitted, self._index, name="residual")

    @property
    def robustness_weights(self) -> pd.Series:
        """The weight that a robust fit left each row, and otherwise 1."""
        weights = self._smoother.robustness_weights
        return pd.Series(1.0 if weights is None else weights, self._index, name="weight", copy=True)

    @property
    def rss(self) -> float:
        """The residual sum of squares."""
        return float(np.sum((self._smoother.y - self._smoother.fitted) ** 2))

    @property
    def sigma(self) -> float:
        """The residual standard error."""
        return self._smoother.sigma

    @property
    def df_resid(self) -> float:
        """The degrees of freedom of the t distribution behind the bands."""
        return self._smoother.df

    @property
    def enp(self) -> float:
        """The equivalent number of parameters."""
        return self._smoother.enp

    @property
    def trace_hat(self) -> float:
        """The sum of the leverages."""
        return self._smoother.trace_hat

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know of how the data were read and smoothed."""
        notes = [
            f"`{name}` is in days since {date_text(day)}." for name, day in self.origins.items()
        ]
        if not self._smoother.is_exact:
            notes.append(
                f"With more than {EXACT_ROWS:,} rows, values are interpolated between exact local "
                "fits, and the degrees of freedom are approximate."
            )
        if np.isnan(self._smoother.delta1):
            notes.append("The curve passes through every row, so it has no bands. Widen the span.")
        return (*self._notes, *notes)

    def predict(
        self,
        new: Data | ArrayLike | None = None,
        interval: str | None = "confidence",
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The curve at `new` (a table, or values of the only predictor), or at the rows fitted.

        The columns are `fit`, `se`, `lower` and `upper` at this `level`, and `extrapolated`.
        `interval` may also be "prediction", for a new observation, or None, for the curve alone.
        """
        places, index = (self._smoother.x, self._index) if new is None else self._places(new)
        return self._predicted(places, index, interval, level)

    def _predicted(
        self, places: Array, index: pd.Index, interval: str | None, level: float
    ) -> pd.DataFrame:
        if interval is not None:
            checked_choice("interval", interval, ("confidence", "prediction"))
        level, smoother = checked_level(level), self._smoother
        values, variances = smoother.at(places, with_variance=interval is not None)
        columns = {"fit": values}
        if interval is not None:
            spread = self.sigma * np.sqrt(variances + (interval == "prediction"))
            margin = critical_value(level, self.df_resid) * spread
            se = self.sigma * np.sqrt(variances)
            columns |= {"se": se, "lower": values - margin, "upper": values + margin}
        outside = (smoother.x.min(axis=1) > places.T) | (smoother.x.max(axis=1) < places.T)
        return pd.DataFrame(columns | {"extrapolated": outside.any(axis=1)}, index)

    def _places(self, new: Any) -> tuple[Array, pd.Index]:
        names = leaf_names(self._predictors, "var")
        table = new_table(new, names)
        columns = {name: table.numbers(name, self.origins.get(name)) for name in names}
        for name, column in columns.items():
            if column.origin is not None and name not in self.origins:
                raise InputError(f"`{name}` holds dates, but held numbers when it was fitted.")
        return _evaluated(self._predictors, columns), table.index

    def plot(
        self,
        interval: str | None = "confidence",
        level: float = 0.95,
        *,
        ax: Axes | None = None,
        size: str | Sequence[float] | None = None,
    ) -> Figure:
        """The points and the curve of one predictor, with a band for this `interval` and `level`.

        `ax` and `size` are those of `Fit.plot`.
        """
        from nlwidgets.report.loess_plot import plot_loess

        if len(self._predictors) > 1:
            raise InputError("A loess on several predictors has no one curve. Draw its `predict`.")
        (x,), y = self._smoother.x, self._smoother.y
        grid = np.linspace(x.min(), x.max(), 200)
        curve = self._predicted(grid[None], pd.Index(grid), interval, level)
        term = self._predictors[0]
        origin = self.origins.get(term.value) if term.op == "var" else None
        band = f"{100 * level:g}% {interval} band"
        names = [label.replace("`", "") for label in self._labels]
        return plot_loess((x, y), curve, names, band, origin, ax, size)

    def span_criteria(self, spans: Sequence[float] | None = None) -> pd.DataFrame:
        """A row for each of the `spans`: `trace_hat`, `rss`, `cv`, `gcv` and `aicc`."""
        return span_criteria(self._smoother, spans)

    def glance(self) -> pd.DataFrame:
        """One row, with the fit's statistics."""
        names = ["n", "span", "degree", "robust", "enp", "trace_hat", "rss", "sigma", "df_resid"]
        return pd.DataFrame([{name: getattr(self, name) for name in names}])

    def augment(self) -> pd.DataFrame:
        """A row for each observation used."""
        given = dict(zip(self._labels, [self._smoother.y, *self._smoother.x], strict=True))
        found = {
            "fitted": self._smoother.fitted,
            "residual": self.residuals.to_numpy(),
            "leverage": self._smoother.plain.leverages,
            "weight": self.robustness_weights.to_numpy(),
        }
        found = {f".{name}" if name in given else name: found[name] for name in found}
        return pd.DataFrame(given | found, self._index)

    def summary(self) -> Document:
        """The statistics and notes, as text and as HTML."""
        chosen = f", chosen by {self._criterion}" if self._criterion else ""
        facts = {
            "Rows": f"{self.n:,}",
            "Span": f"{self.span:.4g}{chosen}",
            "Local fit": ("line", "parabola")[self.degree - 1] + ", robust" * self.robust,
            "Equivalent parameters": f"{self.enp:.4g}",
            "Residual standard error": f"{self.sigma:.4g}",
            "Degrees of freedom": f"{self.df_resid:,.1f}",
        }
        notes = [Paragraph(note, "notice") for note in self.notes]
        return Document(f"Loess: {self.formula}", [Facts(facts), *notes])

    document = summary
