"""Other views of a fit's rows for the search: all groups pooled, or each as its own data set."""

from dataclasses import replace

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.lsq.bounds import Limits
from nlwidgets.engine.problem.coefficients import build_layout
from nlwidgets.engine.problem.objective import Objective
from nlwidgets.engine.problem.units import SORTED_ROWS

#: With more rows than this, slow work on a smooth curve is done on `binned` means.
LONG = 1_500


def ungrouped(objective: Objective, limits: Limits) -> Objective:
    """One value of each parameter for all rows, and independent errors."""
    mean = objective.mean
    if mean.layout.grouped:
        layout = build_layout(mean.names, {}, {})
        mean = replace(mean, layout=layout, limits=limits, codes={}, blocks=())
    return replace(objective, mean=mean, correlation=None)


def _leading(objective: Objective) -> Array:
    return next(iter(objective.variables.values()), objective.y)[0]


def pooled(objective: Objective, limits: Limits) -> Objective:
    """Ungrouped, and sorted by x. A long table is thinned first, to save sorting it all."""
    whole = ungrouped(objective, limits)
    if whole.rows > SORTED_ROWS and not whole.mean.shape.phases:
        whole = whole.take_rows(
            np.random.default_rng(whole.seed).integers(whole.rows, size=SORTED_ROWS // 2)
        )
    x = _leading(whole)
    return whole if (x[1:] >= x[:-1]).all() else whole.take_rows(np.argsort(x, kind="stable"))


def binned(objective: Objective, bins: int = 500) -> Objective | None:
    """The `bin_means` of about so many narrow ranges of x."""
    x, bins = _leading(objective), bins // 2
    sample = np.sort(x[:: max(1, len(x) // (20 * bins))])
    edges = np.union1d(sample[:: max(1, len(sample) // bins)], np.linspace(x.min(), x.max(), bins))
    return bin_means(objective, np.searchsorted(edges, x))


def bin_means(objective: Objective, which: Array) -> Objective | None:
    """Weighted means of neighbouring rows. A smooth curve's sum of squares changes by a constant.

    None where that does not hold, or the rows are not alike but for x.
    """
    mean = objective.mean
    if len(objective.variables) != 1 or mean.layout.grouped or objective.correlation:
        return None
    if mean.shape.phases or objective.row_misfit:
        return None
    ((name, (x,)),) = objective.variables.items()
    weights = np.ones(len(x)) if objective.root_weights is None else objective.root_weights[0] ** 2
    total, sum_x, sum_y = (np.bincount(which, weights * v) for v in (1.0, x, objective.y[0]))
    used = total > 0
    return replace(
        objective,
        y=(sum_y / total)[None, used],
        variables={name: (sum_x / total)[None, used]},
        root_weights=np.sqrt(total)[None, used],
    )


def split(objective: Objective, groups: Array, most: int | None = None) -> Objective:
    """An ungrouped objective with a data set per group, each sorted by x and cut to `most` rows.

    Short sets are padded with their last row, at a weight of zero.
    """
    x = _leading(objective)
    ordered = (groups[1:] > groups[:-1]) | ((groups[1:] == groups[:-1]) & (x[1:] >= x[:-1]))
    order = None if ordered.all() else np.lexsort((x, groups))
    sizes = np.bincount(groups)[:, None]
    width = min(sizes.max(), most or sizes.max())
    slots, rows = np.arange(width), order
    if (sizes != width).any():
        within = np.minimum(slots, sizes - 1)
        if sizes.max() > width:
            spread = (slots + np.random.default_rng(objective.seed).random(width)) * sizes / width
            within = np.where(sizes > width, spread.astype(int), within)
        rows = np.cumsum(sizes)[:, None] - sizes + within
        rows = rows if order is None else order[rows]

    def by_set(values: Array) -> Array:
        return (values[0] if rows is None else values[0].take(rows)).reshape(len(sizes), width)

    def dealt(values: Array) -> Array:
        dealt = by_set(values)
        return dealt[:1] if (dealt == dealt[:1]).all() else dealt

    weights = None if objective.root_weights is None else dealt(objective.root_weights)
    if sizes.min() < width:
        weights = (slots < sizes) * (1.0 if weights is None else weights)
    variables = {name: dealt(values) for name, values in objective.variables.items()}
    own, y = objective.row_misfit and objective.row_misfit.mapped(dealt), by_set(objective.y)
    return replace(objective, y=y, variables=variables, root_weights=weights, row_misfit=own)


def subsample(objective: Objective, size: int) -> Objective:
    """A random row from each of `size` runs of rows; a regular stride could alias a period."""
    if objective.rows <= 1.5 * size:
        return objective
    edges = np.linspace(0, objective.rows, size + 1).astype(int)
    rng = np.random.default_rng(objective.seed)
    return objective.take_rows(rng.integers(edges[:-1], edges[1:]))
