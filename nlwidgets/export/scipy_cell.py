"""A least-squares fit as a cell that needs only NumPy, pandas and SciPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.data.dates import date_text
from nlwidgets.engine.problem.coefficients import ABSENT, Term
from nlwidgets.engine.responses import RESPONSE
from nlwidgets.export.embedding import Column, check_size, columns_text
from nlwidgets.export.fingerprint import CHANGED
from nlwidgets.export.literals import (
    INDENT,
    Call,
    Code,
    call,
    fits,
    flat,
    long_list,
    paragraphs,
    scoped,
    statement,
    unused,
)
from nlwidgets.export.notebook import RESERVED, name_of_data, names_to_spare, variables
from nlwidgets.export.python_language import legal_name, lines_for, needs_special
from nlwidgets.export.scipy_system import STATE_NAMES, system_functions, with_states_named
from nlwidgets.export.translation import Translation, options_beyond_least_squares, rounded
from nlwidgets.formula.lines import WHICH
from nlwidgets.formula.tree import Node
from nlwidgets.inference.analysis import Analysis
from nlwidgets.inference.evaluation import first_rows, row_weights

_OWN_NAMES = frozenset(
    {"rows", "origin", "curve", "residuals", "start", "misfit", "p", "least_squares", "special"}
    | {"excluded", "jacobian", "scale", "se", "estimates", "meaningless", "data", "sds", "squares"}
)


def _curve(plan: Translation) -> list[str]:
    problem = plan.problem
    arguments = [plan.identifier("var", name) for name in problem.curve.variables]
    arguments += [plan.identifier("param", name) for name in problem.mean.names]
    held = {
        plan.identifier("param", name): problem.fixed[name]
        for name in problem.curve.parameters
        if name in problem.fixed
    }
    opening = statement("def ", Call("curve", list(map(Code, arguments)), held), ":")
    if system := problem.curve.system:
        return [opening, *with_states_named(plan, system.equations)]
    return [
        '@np.errstate(all="ignore")' * plan.passes_through_infinity,
        opening,
        *lines_for(plan, "return ", plan.tree),
    ]


def _raw_levels(plan: Translation, frame: pd.DataFrame, name: str) -> list[Any] | None:
    """The frame's own label for each level, if each has just one, and it is text or a number."""
    rows = plan.problem.rows
    labels = frame[name].iloc[rows.positions].to_numpy()
    levels = labels[first_rows(rows.factors[name].codes)]
    is_plain = labels.dtype.kind in "fiub" or all(isinstance(one, str | int) for one in levels)
    is_exact = is_plain and (levels[rows.factors[name].codes] == labels).all()
    return levels.tolist() if is_exact else None


def _reads_plainly(plan: Translation, frame: Any) -> bool:
    """Whether pandas alone finds the same rows and values: nothing had to be tidied."""
    rows = plan.problem.rows
    names = list({**rows.numbers, **rows.factors})
    if not isinstance(frame, pd.DataFrame) or any(list(frame).count(n) != 1 for n in names):
        return False
    complete = np.flatnonzero(frame[names].notna().all(axis="columns"))
    return (
        np.array_equal(np.setdiff1d(complete, plan.excluded), np.sort(rows.positions))
        and all(frame[n].dtype.kind in ("M" if n in rows.origins else "fiub") for n in rows.numbers)
        and all(
            day.tz is None and isinstance(frame[n].dtype, np.dtype)
            for n, day in rows.origins.items()
        )
        and all(_raw_levels(plan, frame, name) for name in rows.factors)
    )


def _named_rows(plan: Translation) -> list[str]:
    rows = plan.problem.rows
    names = list({**rows.numbers, **rows.factors})
    lines = [f"rows = data[{flat(names)}]"]
    if not fits(lines[0]):
        lines = [statement("rows = ", call("data.filter", names))]
    if plan.excluded:
        lines.append(long_list("excluded", plan.excluded))
        lines.append("rows = rows.reset_index(drop=True).drop(index=excluded)  # by position")
    return [*lines, "rows = rows.dropna()" * bool(plan.problem.n_dropped)]


def _embedded_rows(plan: Translation) -> list[str]:
    rows = plan.problem.rows
    numbers = {name: values for name, values in rows.numbers.items() if name != WHICH}
    columns = {name: Column(values[plan.order].tolist()) for name, values in numbers.items()}
    for name, factor in rows.factors.items():
        if name not in columns:
            columns[name] = Column([factor.levels[code] for code in factor.codes[plan.order]])
    check_size(len(rows) * len(columns), "Keep them in a tidy pandas dataframe that has a name.")
    return [plan.rows_comment(), columns_text("rows = pd.DataFrame(", columns, ")")]


def _reading(plan: Translation, frame: pd.DataFrame | None) -> list[str]:
    """The columns as arrays; groups as the numbers of their levels."""
    rows, lines = plan.problem.rows, []
    for name in (name for name in rows.numbers if name != WHICH):
        variable, column = plan.identifier("var", name), _column(name)
        if frame is not None and name in rows.origins:
            origin = call("pd.Timestamp", date_text(rows.origins[name]))
            lines += [statement("origin = ", origin), statement(f"{variable} = ", column)]
            column = Code(f"({variable} - origin) / pd.Timedelta(days=1)")
        lines.append(statement(f"{variable} = ", call("np.asarray", column, dtype=Code("float"))))
    for name, factor in rows.factors.items():
        levels: Any = list(factor.levels)
        if frame is not None:
            levels = _raw_levels(plan, frame, name)
        elif name in rows.numbers:
            levels = rows.numbers[name][first_rows(factor.codes)]
        variable = plan.identifier("group", name)
        lines.append(statement(f"{variable} = ", call("pd.Categorical", _column(name), levels)))
    if WHICH in rows.numbers:
        lines.append(
            f"{plan.identifier('var', WHICH)} = {plan.identifier('group', RESPONSE)}.codes"
        )
    return lines


def _column(name: str) -> Any:
    subscript = f"rows[{flat(name)}]"
    return Code(subscript) if fits(subscript, 50) else call("rows.get", name)


def _term(plan: Translation, term: Term) -> str:
    present = term.coefficients[term.coefficients != ABSENT]
    if not term.factors:
        return f"p[{present[0]}]"
    values = f"p[{present.min()}:{present.max() + 1}]" if present.size else "[]"
    values = values if present.size == term.coefficients.size else f"np.append(0, {values})"
    if len(term.factors) > 1:
        values += f".reshape{term.coefficients.shape}"
    return f"{values}[{', '.join(plan.identifier('group', n) + '.codes' for n in term.factors)}]"


def _residuals(plan: Translation) -> list[str]:
    problem, layout, lines = plan.problem, plan.problem.mean.layout, ["def residuals(p):"]
    for at in np.flatnonzero(problem.mean.limits.held):
        lines.append(statement("p = ", call("np.insert", Code("p"), at, plan.start[at]), depth=1))
    arguments = [plan.identifier("var", name) for name in problem.curve.variables]
    for name in layout.parameters if layout.grouped else ():
        first, *more = (_term(plan, term) for term in layout.terms if term.parameter == name)
        arguments.append(variable := plan.identifier("param", name))
        lines.append(f"{INDENT}{variable} = {first}")
        lines += [f"{INDENT}{variable} = {variable} + {text}" for text in more]
    arguments += [] if layout.grouped else ["*p"]
    fitted = Node("name", value=unused("fitted", plan.taken))
    lines.append(statement(f"{fitted.value} = ", Call("curve", [*map(Code, arguments)]), depth=1))
    misfit, source = Node("sub", (problem.response, fitted)), problem.weight_source
    if source is not None:
        is_sd = problem.spec.sd is not None
        misfit = (
            Node("div", (misfit, source))
            if is_sd
            else Node("mul", (misfit, Node("sqrt", (source,))))
        )
    if problem.responses.units is not None:
        misfit = Node("div", (misfit, Node("name", value=f"sds[{plan.identifier('var', WHICH)}]")))
    return [*lines, *lines_for(plan, "return ", misfit)]


def _difference_steps(plan: Translation) -> Any:
    """Relative steps. One size suits all but a value near 0, or a date far from its origin."""
    free = plan.analysis.estimated
    if plan.problem.curve.system:  # Smaller steps would show the integrator's own errors.
        return 1e-4
    size, se = np.abs(plan.start[free]), plan.solution.covariance.se[free]
    with np.errstate(all="ignore"):
        steps = np.clip(1e-6, 1e-7 * se / size, np.maximum(0.01 * se / size, 1e-9))
    steps = np.where(np.isfinite(steps * plan.analysis.se.to_numpy()) & (steps > 0), steps, 1e-6)
    steps = [float(f"1e{power:.0f}") for power in np.rint(np.log10(steps))]
    return 1e-6 if all(1e-7 <= step <= 1e-5 for step in steps) else steps


def _solving(plan: Translation, checks: list[str]) -> list[str]:
    analysis, limits = plan.analysis, plan.problem.mean.limits
    free, options = analysis.estimated, {}
    sides = [limits.lower[free], limits.upper[free]]
    if np.isfinite(sides).any():
        endless = {np.inf: Code("np.inf"), -np.inf: Code("-np.inf")}
        ends = [[endless.get(end, end) for end in side] for side in sides]
        options["bounds"] = tuple(side if len(set(side)) > 1 else side[0] for side in ends)
    solving = call(
        "least_squares",
        Code("residuals"),
        Code("start"),
        **options,
        **({"method": "dogbox"} if analysis.solution.at_bound.any() else {}),
        jac="3-point",
        diff_step=_difference_steps(plan),
        x_scale="jac",
        ftol=(tolerance := 1e-10 if plan.problem.curve.system else 1e-14),
        xtol=tolerance,
        gtol=None,
    )
    start = dict(zip(analysis.params.index, plan.start[free], strict=True))
    return [
        statement("start = ", call("pd.Series", start, dtype=Code("float"))),
        *checks,
        *_reweighting(plan, solving),
    ]


def _reweighting(plan: Translation, solving: Call) -> list[str]:
    if plan.problem.responses.units is None:
        return [statement("fit = ", solving)]
    which = plan.identifier("var", WHICH)
    return [
        "# Each response has its own SD. The estimates and the SDs are found in turn.",
        f"sds = np.ones({len(plan.problem.responses.trees)})",
        "for _ in range(3):",
        f"{INDENT}squares = np.bincount({which}, residuals(start.to_numpy()) ** 2)",
        f"{INDENT}sds *= np.sqrt(squares / np.bincount({which}))",
        statement("fit = ", solving, depth=1),
        f"{INDENT}start[:] = fit.x",
    ]


def _tabulating(plan: Translation, estimates: str) -> list[str]:
    analysis, solution = plan.analysis, plan.solution
    held = solution.at_bound[analysis.estimated]
    lines = ["jacobian = fit.jac"]
    if held.any():
        lines = [
            "# An estimate on its bound counts as fixed.",
            statement("jacobian = fit.jac * ", (~held).tolist()),
        ]
    lines += [
        "scale = np.linalg.norm(jacobian, axis=0)",
        "scale[scale == 0] = 1" * bool(held.any()),
        "se = np.linalg.norm(np.linalg.pinv(jacobian / scale), axis=1) / scale",
    ]
    if not analysis.spec.known_sd:
        lines.append(
            f"se *= np.sqrt(np.sum(fit.fun**2) / (len(rows) - {solution.n - solution.df}))"
        )
    columns = {"estimate": Code("fit.x"), "se": Code("se")}
    table = call("pd.DataFrame", columns, index=Code("start.index"))
    lines.append(statement(f"{estimates} = ", table))
    if blank := analysis.se.index[analysis.se.isna()].tolist():
        lines.append("# These standard errors mean nothing: see the caution above.")
        lines.append(statement("meaningless = ", blank))
        lines.append(f'{estimates}.loc[meaningless, "se"] = np.nan')
    return lines


def _change_check(plan: Translation) -> list[str]:
    """A sum that any change to a value, a group or a weight would alter."""
    problem = plan.problem
    weights = row_weights(problem)
    total = float(np.sum(weights * (problem.y - plan.curve_at(plan.start)) ** 2))
    rounding = 1e-20 * float(np.sum(weights * problem.y**2))
    error = float(f"{max(1e-9, 1e3 * problem.mean.function.precision) * total + rounding:.0e}")
    is_close = f"abs(misfit - {flat(rounded(total, error / 10))}) < {flat(error)}"
    return [
        "misfit = np.sum(residuals(start.to_numpy()) ** 2)",
        f"if not (len(rows) == {len(problem.rows)} and {is_close}):",
        statement("", call("print", CHANGED), depth=1),
    ]


def scipy_cell(
    analysis: Analysis,
    rivals: Sequence[Analysis],
    embed_data: bool,
    data_name: str | None,
    *_: object,
) -> str:
    problem = analysis.solution.problem
    data = None if embed_data else data_name or name_of_data([problem])
    estimates = unused("estimates", names_to_spare([problem.table], data))
    reserved = {*_OWN_NAMES, *RESERVED, estimates, *STATE_NAMES * bool(problem.curve.system)}
    plan = Translation(analysis, "SciPy", legal_name, reserved)
    plan.require_squares()
    if beyond := options_beyond_least_squares(analysis.spec):
        in_r = set(beyond) <= {"variance", "correlation", "random"}
        plan.refuse([*beyond.values()], 'Use `target="nlwidgets"` or `target="r"`.' * in_r)
    plan.require_clear_optimum()
    heading = plan.heading(rivals, plan.unenforced())
    frame = variables().get(data, problem.table.frame) if data else None
    is_stacked = problem.responses.are_several or problem.table.stacking
    frame = frame if not is_stacked and _reads_plainly(plan, frame) else None
    equations = problem.curve.system.equations if problem.curve.system else None
    trees = [plan.shown, *equations.rates, *equations.initials] if equations else [plan.tree]
    is_special = needs_special(*filter(None, [*trees, problem.response, problem.weight_source]))
    imports = [
        "from scipy import special" * is_special,
        "from scipy.integrate import odeint" * bool(equations),
        "from scipy.optimize import least_squares",
    ]
    for name in problem.mean.names:
        plan.identifier("param", name)
    given = {} if frame is None or data is None else {"data": data}
    body = paragraphs(
        imports,
        [*(_named_rows(plan) if given else _embedded_rows(plan)), *_reading(plan, frame)],
        *(system_functions(plan, equations) if equations else ()),
        _curve(plan),
        _residuals(plan),
        _solving(plan, _change_check(plan) if given else []),
        _tabulating(plan, estimates),
    )
    return paragraphs(
        [*heading, "import numpy as np", "import pandas as pd"],
        [scoped(["fit", estimates], body, given), f"print({estimates})"],
    )
