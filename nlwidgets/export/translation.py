"""What the SciPy and R cells share: a fit in terms that need no part of nlwidgets."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.data.dates import date_text
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.rows import excluded_by
from nlwidgets.engine.starts.starting import cell_parameters
from nlwidgets.errors import InputError, counted, listing
from nlwidgets.export.literals import comment, fits, unused
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.formula.operations import COMPARISONS, IMPLEMENTATIONS
from nlwidgets.formula.stable import as_shown, stabilise, with_states_shown
from nlwidgets.formula.text import to_text
from nlwidgets.formula.tokens import on_one_line
from nlwidgets.formula.tree import PI, Node, fold, replaced, walk, written_size
from nlwidgets.inference.analysis import Analysis
from nlwidgets.inference.evaluation import users_order
from nlwidgets.inference.flag import codes_of
from nlwidgets.spec import Binomial, FitSpec
from nlwidgets.variance import Constant
from nlwidgets.version import __version__

#: A standard error so many times its estimate is beyond what differences can resolve.
_VAGUEST = 100.0
_USE_OUR_CELL = 'Use `target="nlwidgets"`.'


def options_beyond_least_squares(spec: FitSpec) -> dict[str, str]:
    """Each such option of the spec, as a phrase that names it."""
    family = "binomial" if isinstance(spec.family, Binomial) else spec.family
    phrases = {
        "variance": spec.variance not in (None, Constant())
        and f"a variance function (`variance={_kind(spec.variance)}`)",
        "correlation": spec.correlation
        and f"correlated errors (`correlation={_kind(spec.correlation)}`)",
        "random": spec.random and "random effects (`random`)",
        "family": family != "normal" and f"the {family} `family`",
        "loss": spec.loss != "squares" and f"the {spec.loss} `loss`",
    }
    return {option: phrase for option, phrase in phrases.items() if isinstance(phrase, str)}


def _kind(option: object) -> str:
    return f"nl.{type(option).__name__}"


def rounded(value: float, error: float) -> float:
    """With the fewest digits that keep it within `error`."""
    short = (float(f"{value:.{digits}g}") for digits in range(1, 17))
    return next((number for number in short if abs(number - value) <= error), float(value))


@dataclass(frozen=True, eq=False)
class Translation:
    analysis: Analysis
    #: What messages call the cell.
    target: str
    #: Turns a column's or a parameter's name into one that the language allows.
    legal_name: Callable[[str], str]
    #: Names that the cell has its own use for.
    reserved: Collection[str]

    @property
    def solution(self) -> Solution:
        return self.analysis.solution

    @property
    def problem(self) -> Problem:
        return self.solution.problem

    def refuse(self, things: Sequence[str], remedy: str = "") -> NoReturn:
        remedy = remedy or _USE_OUR_CELL
        raise InputError(f"The {self.target} cell cannot express {' or '.join(things)}. {remedy}")

    @cached_property
    def taken(self) -> set[str]:
        return set(self.reserved)

    @cached_property
    def _identifiers(self) -> dict[tuple[str, str], str]:
        return {}

    def identifier(self, kind: str, name: str) -> str:
        """A parameter, a column of numbers and a column of groups may have one name."""
        if (kind, name) not in self._identifiers:
            self._identifiers[kind, name] = unused(self.legal_name(str(name)), self.taken)
        return self._identifiers[kind, name]

    @cached_property
    def order(self) -> Array:
        """The engine's rows in the user's order."""
        return users_order(self.problem)

    @cached_property
    def start(self) -> Array:
        """The estimates, to well within their precision. The other program has no search."""
        solution, limits = self.solution, self.problem.mean.limits
        theta, se = solution.theta, np.nan_to_num(solution.covariance.se, posinf=0.0)
        # Where estimates are strongly correlated, each is pinned far more finely than its SE.
        for share in (1e-6, 1e-9, 1e-12):
            errors = share * np.minimum(se, 10 * np.abs(theta)) * ~solution.at_bound * ~limits.held
            start = np.clip(list(map(rounded, theta, errors)), limits.lower, limits.upper)
            moved = self.curve_at(start) - self._exact
            if np.linalg.norm(moved) <= 1e-5 * np.std(solution.residuals):
                return start
        return theta

    def parameters_at(self, theta: Array) -> dict[str, Any]:
        mean = self.problem.mean
        values = mean.layout.values(theta[None], mean.index)
        return {**self.problem.fixed, **{name: value[0] for name, value in values.items()}}

    @cached_property
    def _exact(self) -> Array:
        return self.curve_at(self.solution.theta)

    def curve_at(self, theta: Array) -> Array:
        return self.problem.curve.evaluate(self.problem.inputs, self.parameters_at(theta))

    def _as_written(self, tree: Node) -> tuple[Array, bool]:
        """The curve with none of our care over rounding, and whether NumPy would warn."""
        leaves = {"var": self.problem.inputs, "param": self.parameters_at(self.solution.theta)}

        def compute(node: Node, args: list[Array]) -> Array:
            if node.args:
                return IMPLEMENTATIONS[node.op](*args)
            value = leaves[node.op][node.value] if node.op in leaves else node.value
            return np.asarray(math.pi if node is PI else value, dtype=float)

        warned = []
        with np.errstate(all="call", under="ignore", call=lambda *_: warned.append(True)):
            return fold(tree, compute), bool(warned)

    @property
    def shown(self) -> Node:
        return with_states_shown(self.problem.curve.tree)

    @cached_property
    def tree(self) -> Node:
        """The curve as it is shown, unless that loses digits on these data."""
        shown = as_shown(self.problem.curve.tree)
        with np.errstate(all="ignore"):
            error = np.abs(self._as_written(shown)[0] - self._exact).max()
        is_accurate = error <= 1e-13 * np.abs(self._exact).max()
        return shown if is_accurate else stabilise(self.problem.curve.tree)

    @property
    def passes_through_infinity(self) -> bool:
        """Such as log(0) at a dose of zero, or the branch of a `where` that is not taken."""
        return self._as_written(self.tree)[1]

    @property
    def is_piecewise(self) -> bool:
        return any(node.op in ("min", "max", "where", "abs") for node in walk(self.tree))

    def steps(
        self, tree: Node, text: Callable[[Node], str], room: int
    ) -> tuple[list[tuple[str, str]], str]:
        """Named parts of an expression, and what is left, each at most `room` characters long."""
        parts: list[tuple[str, str]] = []

        def is_short(node: Node) -> bool:
            return written_size(node) < room and fits(text(node), room)

        while not is_short(tree):
            inner = [n for n in walk(tree) if n.args and n.op not in COMPARISONS.values()]
            short = [node for node in inner if is_short(node)] or inner[:-1][:1]
            if not short:
                break
            named = Node("name", value=unused(f"part{len(parts) + 1}", self.taken))
            # The part that saves most is a long one, or one that recurs.
            best = min(short, key=lambda n: written_size(replaced(tree, n, named)))
            parts.append((named.value, text(best)))
            tree = replaced(tree, best, named)
        return parts, text(tree)

    def require_squares(self) -> None:
        if self.problem.errors.sides is not None:
            why = "It fits by least squares, which would take each limit for a measurement."
            self.refuse(["censored values, such as `<0.05`"], f"{why} {_USE_OUR_CELL}")
        if self.problem.errors.row_misfit is not None:
            why = "It fits by least squares in y alone, which would take each x as exact."
            self.refuse(["errors in x (`sd_x`)"], f"{why} {_USE_OUR_CELL}")

    def require_clear_optimum(self) -> None:
        """On a ridge or a plain, another solver would stop with an error or drift elsewhere."""
        analysis, solution = self.analysis, self.solution
        doubts = [flag for flag in analysis.trust.doubts if flag.code != "at_bound"]
        if not doubts:
            return
        free = np.flatnonzero(~(solution.at_bound | self.problem.mean.limits.held))
        se = solution.covariance.se[free]
        with np.errstate(all="ignore"):
            correlations = solution.covariance.rows(free)[:, free] / np.outer(se, se)
        is_clear = (
            all(flag.code in ("unbounded", "no_response") for flag in doubts)
            and np.isfinite(correlations).all()
            and (se < _VAGUEST * np.abs(solution.theta[free])).all()
            and (np.linalg.eigvalsh(correlations) > _VAGUEST**-3).all()
        )
        if not is_clear:
            codes = listing(codes_of(doubts))
            remedy = 'Mend the fit as its flags advise, or use `target="nlwidgets"`.'
            self.refuse([f"a fit with no clear optimum ({codes})"], remedy)

    def unenforced(self) -> list[str]:
        """Conditions between parameters, which hold at the estimates with room to spare."""
        mean, texts = self.problem.mean, []
        cells = dict(zip(mean.names, cell_parameters(mean, self.solution.theta).T, strict=True))
        for condition in mean.limits.conditions:
            text = to_text(condition.comparison)
            size = sum(np.abs(cells[name]) for name in condition.margin.params)
            if (evaluate(condition.margin, {}, cells) <= 1e-6 * size).any():
                self.refuse([f"the condition `{text}`, which holds these estimates back"])
            texts.append(text)
        return texts

    def heading(self, rivals: Sequence[Analysis], unenforced: Sequence[str]) -> list[str]:
        """Comments on all that the reader should know, and the cell does not compute."""
        problem, rows = self.problem, self.problem.rows
        notes = [
            f"{on_one_line(problem.spec.formula)}, exported by nlwidgets {__version__}. The "
            "starting values are the estimates that it found."
        ]
        notes += [f"Caution: {flag.message}" for flag in self.analysis.flags]
        notes += [f"`{n}` is in days since {date_text(day)}." for n, day in rows.origins.items()]
        if unenforced:
            notes.append(f"Not enforced here, and met by the estimates: {', '.join(unenforced)}.")
        if rivals:
            names = "; ".join(rival.name for rival in rivals)
            notes.append(f"Not refitted here, but compared in the nlwidgets cell: {names}.")
        return [comment(note) for note in notes]

    @cached_property
    def excluded(self) -> list[int]:
        return np.flatnonzero(excluded_by(self.problem.spec, self.problem.rows.index)).tolist()

    def rows_comment(self) -> str:
        """For a cell that embeds only the rows that were used."""
        rows = self.problem.rows
        if self.problem.responses.are_several:
            return comment("The values that were fitted, with one response below the other.")
        if len(rows) == len(rows.index):
            return ""
        return comment(
            f"The {counted(len(rows), 'row')} that were fitted, of {len(rows.index):,}: "
            f"{len(self.excluded):,} excluded, {self.problem.n_dropped:,} incomplete."
        )
