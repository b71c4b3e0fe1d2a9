"""What `nl.fit_each` returns: tables for all the groups at once, and a `Fit` for any on demand."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nlwidgets.api import each_tables
from nlwidgets.api.arguments import checks_methods
from nlwidgets.api.each_curves import Curves
from nlwidgets.api.each_groups import Groups
from nlwidgets.api.each_outcomes import STATISTICS, Outcomes
from nlwidgets.api.each_readings import Readings, small_curves
from nlwidgets.api.result import Fit
from nlwidgets.errors import InputError, as_several, counted, did_you_mean
from nlwidgets.export.each_cell import FittedApart, each_cell
from nlwidgets.export.presentation import Presentation, plain_keywords
from nlwidgets.formula.mathml import NOT_TEX
from nlwidgets.formula.tokens import on_one_line
from nlwidgets.inference.arguments import checked_level
from nlwidgets.inference.prediction.locations import UNDETERMINED

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@checks_methods()
@dataclass(frozen=True, eq=False, repr=False)
class Fits(Mapping[Hashable, Fit]):
    """Each fitted group's `Fit`. The tables also have a row for each group that failed."""

    groups: Groups
    outcomes: Outcomes

    # A `Mapping` would compare its items, and make every group's `Fit` to do so.
    __eq__, __hash__ = object.__eq__, object.__hash__

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        by_text = {level: at for at, level in enumerate(self.groups.factor.levels)}
        return by_text | {label: at for at, label in enumerate(self.groups.labels)}

    def _position(self, group: Hashable) -> int:
        try:
            is_known = group in self._positions
        except TypeError:
            is_known = False
        if not is_known:
            raise KeyError(f"There is no group {group!r}.{did_you_mean(group, self._positions)}")
        return self._positions[group]

    def __getitem__(self, group: Hashable) -> Fit:
        at = self._position(group)
        if self.outcomes.status[at] == "failed":
            raise KeyError(f"The group {group!r} could not be fitted. {self.outcomes.message[at]}")
        return self.outcomes.fit(self.groups, at)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.groups.labels[self.outcomes.status != "failed"])

    def __len__(self) -> int:
        return int(np.count_nonzero(self.outcomes.status != "failed"))

    @property
    def params(self) -> pd.DataFrame:
        """Where each fit ended, whatever its flags. `tidy` has only what the data support."""
        return pd.DataFrame(self.outcomes.params, self.groups.labels)

    @property
    def se(self) -> pd.DataFrame:
        """The standard errors, with a row per group."""
        return pd.DataFrame(self.outcomes.se, self.groups.labels)

    @property
    def status(self) -> pd.Series:
        """`ok`, `failed`, or the codes of the group's flags."""
        return self.glance()["status"]

    def glance(self) -> pd.DataFrame:
        """A row per group: its status, the statistics of its fit, and what its flags say."""
        found = self.outcomes
        columns = {"status": found.status, "converged": found.converged}
        columns |= dict(zip(STATISTICS, found.statistics, strict=True)) | {"message": found.message}
        table = pd.DataFrame(columns, self.groups.labels)
        return table.astype({"n": "Int64", "df_resid": "Int64"})

    @cached_property
    def curves(self) -> Curves:
        return Curves(self.groups, self.outcomes)

    @cached_property
    def readings(self) -> Readings:
        return Readings(self.curves)

    def tidy(self, level: float = 0.95, method: str | None = None) -> pd.DataFrame:
        """A row per group and parameter: the columns of `Fit.tidy`, `reading` and `status`.

        `reading` is the estimate as text, or a bound such as "> 10" for an EC50 that the doses do
        not reach. `level` and `method` are those of `Fit.conf_int`.
        """
        return each_tables.tidy(self.readings, checked_level(level), method)

    def derive(
        self, expression: str, level: float = 0.95, method: str | None = None
    ) -> pd.DataFrame:
        """An `expression` of the parameters, such as "-log10(ec50)", with a row per group.

        The columns are those of `Fit.derive`, and `reading` and `status` as in `tidy`. `level` and
        `method` are those of `Fit.conf_int`.
        """
        return each_tables.derive(self.readings, expression, checked_level(level), method)

    def plot(
        self,
        groups: Iterable[Hashable] | None = None,
        *,
        columns: int | None = None,
        log_x: bool | None = None,
        log_y: bool = False,
        share_y: bool = True,
        ax: Axes | None = None,
        size: str | Sequence[float] | None = None,
    ) -> Figure:
        """A small curve for each of these `groups`, by default all, with its reading and status.

        `columns` is how many stand in a row. Doses that span orders of magnitude get a log axis
        unless `log_x` is False. Without `share_y`, each curve fills its own panel. `log_y`, `ax`
        and `size` are those of `Fit.plot`.
        """
        from nlwidgets.report.plate_plot import plot_plate

        try:
            is_one = isinstance(groups, tuple) and len(self.groups.columns) > 1 and groups in self
            named: Iterable[Any] = (
                () if groups is None else [groups] if is_one else as_several(groups)
            )
            chosen = range(len(self.groups)) if groups is None else [*map(self._position, named)]
        except KeyError as error:
            raise InputError(error.args[0]) from None
        return plot_plate(
            small_curves(self.readings, chosen, log_x, share_y, log_y), columns, ax=ax, size=size
        )

    def to_code(
        self,
        target: str = "nlwidgets",
        embed_data: bool = False,
        *,
        data_name: str | None = None,
        level: float = 0.95,
        plot: Mapping[str, Any] | None = None,
    ) -> str:
        """A cell that fits all the groups again. `target`, `embed_data`, `data_name` and `level`
        are those of `Fit.to_code`, but only nlwidgets can be the target. `plot` holds keywords
        for its figure."""
        shown = Presentation(
            checked_level(level), plain_keywords(Fits.plot, {} if plot is None else plot)
        )
        return each_cell(self.fitted_apart, target, embed_data, data_name, shown)

    @cached_property
    def fitted_apart(self) -> FittedApart:
        groups = self.groups
        return FittedApart(groups.spec, groups.table, groups.columns, self.curves.example)

    def _overview(self) -> pd.DataFrame:
        shown = pd.DataFrame(
            {name: self.readings.texts(name) for name in self.outcomes.params}, self.groups.labels
        )
        return pd.concat(
            [shown.replace(UNDETERMINED, "–"), self.glance()[["n", "rss", "status"]]], axis=1
        )

    def __repr__(self) -> str:
        formula = on_one_line(self.groups.spec.formula)
        heading = f"{formula}, in {counted(len(self.outcomes.status), 'group')}"
        return f"{heading}\n{self._overview().to_string(max_rows=40)}"

    def _repr_html_(self) -> str:
        return self._overview().to_html(max_rows=40, classes=NOT_TEX)
