"""A row per parameter, per fit, and per observation."""

import numpy as np
import pandas as pd

from nlwidgets.inference.analysis import Analysis
from nlwidgets.inference.diagnostics import goodness
from nlwidgets.inference.evaluation import in_users_order
from nlwidgets.inference.flag import codes_of
from nlwidgets.inference.prediction.transforms import original_scale
from nlwidgets.inference.residuals import Residuals


def tidy(analysis: Analysis, level: float, method: str | None) -> pd.DataFrame:
    limits, estimate, se = analysis.conf_int(level, method), analysis.params, analysis.se
    with np.errstate(all="ignore"):
        statistic = estimate.to_numpy() / se.to_numpy()
    columns = {"estimate": estimate.to_numpy(), "se": se.to_numpy(), "statistic": statistic}
    student = analysis.trust.for_method(method).coefficient_reference(analysis.estimated)
    columns |= {"p": student.p(statistic)}
    columns |= {name: limits[name].to_numpy() for name in ("lower", "upper")}
    if (inflation := goodness.inflation_factors(analysis.solution)) is not None:
        columns["vif"] = inflation[analysis.estimated] + 0 * columns["se"]
    table = pd.DataFrame(columns, estimate.index.rename("term"))
    table.attrs = limits.attrs
    return table


def glance(analysis: Analysis) -> pd.DataFrame:
    solution = analysis.solution
    row: dict[str, object] = {"n": solution.n, "df_resid": solution.df, "rss": solution.rss}
    row |= {"sigma": solution.sigma, "loglik": solution.loglik}
    row |= analysis.criteria | {"k": solution.n_parameters}
    row |= goodness.measures(solution) | goodness.linear_measures(solution)
    row |= (
        goodness.chi_squared(solution)
        | goodness.family_measures(solution)
        | original_scale(solution)
    )
    row |= {"converged": solution.converged, "estimator": solution.errors.estimator}
    row["flags"] = ", ".join(codes_of(analysis.flags))
    return pd.DataFrame([row], pd.Index([analysis.name], name="model"))


def residual_table(residuals: Residuals) -> pd.DataFrame:
    problem = residuals.solution.problem
    given = {"position": problem.rows.positions, "observed": problem.y}
    return in_users_order(problem, given | residuals.columns())


def augment(residuals: Residuals) -> pd.DataFrame:
    found = residual_table(residuals)
    table = residuals.solution.problem.table.frame.take(found["position"].to_numpy())
    # A named index is read as a column too, and one name for both would be ambiguous.
    twice = [name for name in table.index.names if name is not None and name in table.columns]
    table = table.drop(
        columns=[n for n in twice if table[n].tolist() == table.index.get_level_values(n).tolist()]
    )
    for name in found.columns.drop(["position", "observed"]):
        free = name
        while free in table.columns or free in table.index.names:
            free = f".{free}"
        table[free] = found[name].to_numpy()
    return table
