"""Values, expressions and the data frame as R source."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from nlwidgets.arrays import Array
from nlwidgets.export.embedding import check_size
from nlwidgets.export.literals import Call, Code, ascii_name, call, comment, filled, fits, unused
from nlwidgets.export.translation import Translation
from nlwidgets.formula.text import number_text, to_text
from nlwidgets.formula.tree import Node
from nlwidgets.inference.analysis import Analysis

_STEP = "  "
_RESERVED = (
    "if else repeat while function for in next break TRUE FALSE NULL Inf NaN NA NA_integer "
    "NA_real NA_character pi rows curve fit estimates here"
)
_SPELLINGS = {
    "min": "pmin({}, {})",
    "max": "pmax({}, {})",
    "where": "ifelse({}, {}, {})",
    "arctan": "atan({})",
    "arcsin": "asin({})",
    "arccos": "acos({})",
    "expit": "plogis({})",
    "gammaln": "lgamma({})",
    "besselj0": "besselJ(abs({}), 0)",
    "besselj1": "(sign({0})*besselJ(abs({0}), 1))",
    "sinc": "ifelse(({0}) == 0, 1, sin({0})/({0}))",
    "erfcx": "(2*exp(({0})^2 + pnorm(-sqrt(2)*({0}), log.p = TRUE)))",
    "normcdf": "pnorm({})",
    "erf": "(2*pnorm(sqrt(2)*({})) - 1)",
    "erfc": "(2*pnorm(-sqrt(2)*({})))",
    "logerfc": "(log(2) + pnorm(-sqrt(2)*({}), log.p = TRUE))",
    "softplus": "(-plogis(-({}), log.p = TRUE))",
    "exprel": "ifelse(({0}) == 0, 1, expm1({0})/({0}))",
    "pi": "pi",
}


def vector(values: Iterable[Any]) -> Any:
    items = list(values)
    return items[0] if len(items) == 1 else Call("c", items)


def r_string(text: str) -> str:
    escaped = (
        "\\" + c if c in '"\\' else c if c.isprintable() else f"\\U{{{ord(c):x}}}" for c in text
    )
    return f'"{"".join(escaped)}"'


def r_text(value: Any) -> str:
    if isinstance(value, Call):
        return (
            f"{value.function}({', '.join(label + r_text(item) for label, item in _items(value))})"
        )
    if isinstance(value, str):
        return value if isinstance(value, Code) else r_string(value)
    if isinstance(value, bool):
        return str(value).upper()
    return number_text(value).replace("inf", "Inf")


def _items(value: Call) -> list[tuple[str, Any]]:
    named = [(f"{name} = ", item) for name, item in value.keywords.items()]
    return [*(("", item) for item in value.args), *named]


def r_statement(before: str, value: Any, after: str = "", depth: int = 0) -> str:
    margin = _STEP * depth
    line = f"{margin}{before}{r_text(value)}{after}"
    if fits(line) or not isinstance(value, Call):
        return line
    items = _items(value)
    if value.function == "c":
        texts = (label + r_text(item) for label, item in items)
        return filled(f"{before}c(", texts, f"){after}", margin, _STEP)
    inner = ",\n".join(r_statement(label, item, "", depth + 1) for label, item in items)
    return f"{margin}{before}{value.function}(\n{inner}\n{margin}){after}"


def local(name: str, body: str) -> str:
    """An assignment of the body's last value, which leaves none of its other names behind."""
    note = "# `local` keeps these working names apart from your own variables."
    return f"{note}\n{name} <- local({{\n{textwrap.indent(body, _STEP)}}})"


class RPlan(Translation):
    @classmethod
    def of(cls, analysis: Analysis) -> "RPlan":
        plan = cls(analysis, "R", ascii_name, _RESERVED.split())
        for name in plan.problem.curve.parameters:
            plan.identifier("param", name)
        return plan

    @property
    def variables(self) -> list[str]:
        return [self.identifier("var", name) for name in self.problem.curve.variables]

    def expression(self, tree: Node) -> str:
        def spell(node: Node, args: list[str]) -> str:
            if node.op in ("var", "param", "name"):
                return node.value if node.op == "name" else self.identifier(node.op, node.value)
            if node.op in ("lambertw", "voigt_profile"):
                self.refuse([f"the function `{node.op}`, which R lacks"])
            if node.op == "where" and not node.args[0].variables:
                # `ifelse` gives as many values as its test has.
                args = [f"rep_len({args[0]}, {self.solution.n})", *args[1:]]
            return _SPELLINGS.get(node.op, f"{node.op}({{}})").format(*args)

        return re.sub("[*/]", r" \g<0> ", to_text(tree, spell, power="^"))


class RFrame:
    """The data frame `rows`. Columns are added as the fit's call asks for them."""

    def __init__(self, plan: RPlan) -> None:
        self._plan, rows = plan, plan.problem.rows
        self._columns: dict[str, Any] = {}
        self._derived: dict[tuple[str, ...], tuple[str, Any]] = {}
        self._renamed: list[str] = []
        check_size(len(rows) * len({**rows.numbers, **rows.factors}), "Fit fewer rows.")
        for name, values in rows.numbers.items():
            self._add("var", name, Call("c", values[plan.order].tolist()))
        for name, factor in rows.factors.items():
            labels = Call("c", [factor.levels[code] for code in factor.codes[plan.order]])
            self._add("group", name, call("factor", labels, levels=vector(factor.levels)))

    def _add(self, kind: str, name: str, values: Call) -> None:
        self._columns[variable := self._plan.identifier(kind, name)] = values
        if variable != name:
            self._renamed.append(f"{variable} is {r_string(str(name))}")

    def groups(self, factors: Sequence[str]) -> str:
        """The column that has a level for each combination of these."""
        names = tuple(self._plan.identifier("group", name) for name in factors)
        if len(names) == 1:
            return names[0]
        if names not in self._derived:
            columns = (Code(f"rows${name}") for name in names)
            crossing = call("interaction", *columns, sep=",", drop=True, **{"lex.order": True})
            self._derived[names] = unused("_".join(names), self._plan.taken), crossing
        return self._derived[names][0]

    def computed(self, name: str, values: Array) -> str:
        """A column of our own making, from values in the engine's order."""
        variable = unused(name, self._plan.taken)
        self._columns[variable] = Call("c", values[self._plan.order].tolist())
        return variable

    def lines(self) -> list[str]:
        return [
            self._plan.rows_comment(),
            comment(f"Columns: {'; '.join(self._renamed)}.") * bool(self._renamed),
            r_statement("rows <- ", call("data.frame", **self._columns)),
            *(r_statement(f"rows${name} <- ", value) for name, value in self._derived.values()),
        ]
