"""The dose at which a model has gone a share p of the way from its level at no dose to its other.

That is the relative ECp, or the ICp of a falling curve.
"""

from dataclasses import dataclass
from statistics import NormalDist

from nlwidgets.formula.algebra import power
from nlwidgets.formula.inverse import solved_for
from nlwidgets.formula.tree import (
    ONE,
    Node,
    apply,
    leaf_names,
    num,
    param,
    substitute,
    walk,
)
from nlwidgets.library.curve import Curve, Part
from nlwidgets.library.model import position
from nlwidgets.library.nesting import library_name

_ODDS = "(p/(1 - p))"
_FROM_BOTTOM = "where(hill > 0, p, 1 - p)"
#: The model's x at the share `p`, whose normal quantile is `z`; and at a half, if that is simpler.
_DOSES: dict[str, tuple[str, str | None]] = {
    "dose_response": (f"ec50*{_ODDS}**(1/abs(hill))", "ec50"),
    "dose_response_log": (f"log_ec50 + log10{_ODDS}/abs(hill)", "log_ec50"),
    "dose_response5": (
        f"ec50*((2**(1/asymmetry) - 1)/({_FROM_BOTTOM}**(-1/asymmetry) - 1))**(1/hill)",
        "ec50",
    ),
    "hill": (f"k*{_ODDS}**(1/abs(n))", "k"),
    "log_logistic2": (f"e*{_ODDS}**(1/abs(b))", "e"),
    "log_logistic3": (f"e*{_ODDS}**(1/abs(b))", "e"),
    "log_logistic4": (f"e*{_ODDS}**(1/b)", "e"),
    "log_logistic5": ("e*((1 - p)**(-1/f) - 1)**(1/b)", None),
    "weibull_type1": ("e*(-log(1 - p))**(1/b)", None),
    "weibull_type2": ("e*(-log(p))**(-1/b)", None),
    "log_normal_dose": ("e*exp(z/abs(b))", "e"),
    "no_effect_concentration": ("e - log(1 - p)/b", None),
}
MODELS = tuple(_DOSES)


@dataclass(frozen=True)
class Dosing:
    """A curve that depends on its `column` through one dose-response model, and on no other."""

    curve: Curve
    part: Part
    column: str

    @property
    def is_logged(self) -> bool:
        """Whether the column holds log10 of the dose."""
        takes_log = any(node.op.startswith("log") for node in walk(self.part.argument))
        return self.part.model.name == "dose_response_log" and not takes_log

    @property
    def location(self) -> str:
        """The parameter that slides the curve along the doses. It comes first in each formula."""
        own = leaf_names(position(_DOSES[self.part.model.name][0]), "param")[0]
        return self.part.names[own]

    def log_dose(self, share: float) -> Node:
        """log10 of the effective dose, in the curve's parameters."""
        general, halfway = _DOSES[self.part.model.name]
        defined = self.curve.definitions
        leaves = {param(own): defined.get(n, param(n)) for own, n in self.part.names.items()}
        leaves |= {param("p"): num(share), param("z"): num(NormalDist().inv_cdf(share))}
        x = substitute(position(halfway if halfway and share == 0.5 else general), leaves)
        value = solved_for(self.column, self.part.argument, x)
        assert value is not None
        return value if self.is_logged else apply("log10", value)

    def dose(self, share: float) -> Node:
        return power(num(10), self.log_dose(share))


def dosing_of(curve: Curve) -> Dosing | None:
    parts = [part for part in curve.parts if library_name(part.model) in _DOSES]
    if len(parts) != 1 or len(curve.responses) > 1 or len(curve.variables) != 1:
        return None
    (part,), (column,) = parts, curve.variables
    around = curve.with_part(part, ONE)
    defined = (curve.definitions.get(name, ONE) for name in part.names.values())
    if around.variables or any(tree.variables for tree in defined):
        return None
    is_solved = part.argument.variables and solved_for(column, part.argument, ONE) is not None
    return Dosing(curve, part, column) if is_solved else None
