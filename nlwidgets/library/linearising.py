"""Starting values from a transform that makes a model linear in its coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.library.model import Model, position
from nlwidgets.library.nesting import library_name

# Asymptotes are guessed to lie this share of the range of y beyond the data.
_HEADROOM = 0.05


@dataclass(frozen=True)
class Transform:
    """Regress `response` on `terms`; the intercept is c0 and the slopes are c1, c2 and so on.

    The expressions may use x, y, the model's constants, and the guessed asymptotes top and bottom.
    """

    response: str
    terms: tuple[str, ...]
    parameters: Mapping[str, str]


def _line(response: str, *terms: str, **parameters: str) -> Transform:
    return Transform(response, terms, parameters)


_LOGIT = "log(y/(top - y))"
_LOGIT4 = "log((y - bottom)/(top - y))"
_CLOGLOG = "log(-log(1 - y/top))"
_MIDPOINT, _LOG_MIDPOINT = "-c0/c1", "exp(-c0/c1)"
_ENDS = ("where(c1 > 0, bottom, top)", "where(c1 > 0, top, bottom)")
_PLATEAUS = {"bottom": "bottom", "top": "top"}

TRANSFORMS = {
    "exponential_decay": _line("log(y)", "x", y0="exp(c0)", k="-c1"),
    "exponential_growth": _line("log(y)", "x", y0="exp(c0)", r="c1"),
    "exponential_rise": _line("log(1 - y/top)", "x", ymax="top", k="-c1"),
    "mitscherlich": _line("log(1 - y/top)", "x", ymax="top", k="-c1", b="c0/c1"),
    "logistic": _line(_LOGIT, "x", ymax="top", k="c1", tm=_MIDPOINT),
    "logistic_population": _line(_LOGIT, "x", K="top", n0="top/(1 + exp(-c0))", r="c1"),
    "logistic4": _line(_LOGIT4, "x", y0=_ENDS[0], yinf=_ENDS[1], k="abs(c1)", tm=_MIDPOINT),
    "gompertz": _line("-log(-log(y/top))", "x", ymax="top", k="c1", tm=_MIDPOINT),
    "extreme_value": _line(_CLOGLOG, "x", ymax="top", k="c1", tm=_MIDPOINT),
    "weibull": _line(_CLOGLOG, "log(x)", ymax="top", a="exp(c0)", b="c1"),
    "weibull_scale": _line(_CLOGLOG, "log(x)", ymax="top", s=_LOG_MIDPOINT, b="c1"),
    "hill_switch": _line("log(1/y - 1)", "log(x)", tc=_LOG_MIDPOINT, n="c1"),
    "q10": _line("log(y)", "(x - tref)/10", yref="exp(c0)", q10="exp(c1)"),
    "arrhenius": _line("log(y)", "1/(tref + 273) - 1/(x + 273)", yref="exp(c0)", E="c1*R"),
    "lloyd_taylor": _line(
        "log(y)", "1/(tref + 273 - tx) - 1/(x + 273 - tx)", yref="exp(c0)", e0="c1"
    ),
    "ratkowsky": _line("sqrt(y)", "x", yref="(c0 + c1*tref)**2", tmin=_MIDPOINT),
    "kirschbaum": _line("log(y)", "x", "x**2", a="c0", b="c1", topt="-c1/(2*c2)"),
    "gaussian": _line(
        "log(y)", "x", "x**2", ymax="exp(c0 - c1**2/(4*c2))", x0="-c1/(2*c2)", s="sqrt(-0.5/c2)"
    ),
    "power": _line("log(y)", "log(x)", a="exp(c0)", b="c1"),
    # Hanes and Woolf's form. The double reciprocal gives most weight to the worst points.
    "michaelis_menten": _line("x/y", "x", vmax="1/c1", km="c0/c1"),
    "modified_hyperbola": _line("x/y", "x", a="1/c0", b="c1/c0"),
    "cousens_yield_loss": _line("x/y", "x", i="1/c0", a="1/c1"),
    "substrate_inhibition": _line("x/y", "x", "x**2", vmax="1/c1", km="c0/c1", ki="c1/c2"),
    "holliday": _line("x/y", "x", "x**2", a="c0", b="c1", c="c2"),
    "reciprocal_yield": _line("1/y", "x", w0="1/c0", a="c1/c0"),
    "ricker": _line("log(y/x)", "x", a1="exp(c0)", a2="-c1"),
    "gamma_curve": _line("log(y)", "log(x)", "x", a="exp(c0)", b="c1", c="-c2"),
    "hill": _line(_LOGIT, "log(x)", vmax="top", k=_LOG_MIDPOINT, n="c1"),
    "dose_response": _line(_LOGIT4, "log(x)", **_PLATEAUS, ec50=_LOG_MIDPOINT, hill="c1"),
    "dose_response_log": _line(_LOGIT4, "x", **_PLATEAUS, log_ec50=_MIDPOINT, hill="c1/log(10)"),
    "log_logistic2": _line("log(1/y - 1)", "log(x)", b="c1", e=_LOG_MIDPOINT),
    "log_logistic3": _line(_LOGIT, "log(x)", d="top", b="-c1", e=_LOG_MIDPOINT),
    "log_logistic4": _line(_LOGIT4, "log(x)", d=_ENDS[0], c=_ENDS[1], b="abs(c1)", e=_LOG_MIDPOINT),
    "horton_infiltration": _line(
        "log(y - bottom)", "x", f0="bottom + exp(c0)", fc="bottom", k="-c1"
    ),
}


def transform_of(model: Model | None) -> Transform | None:
    return TRANSFORMS.get(library_name(model) or "")


def linearised_start(
    transform: Transform, x: Array, y: Array, constants: Mapping[str, float]
) -> dict[str, float] | None:
    """The values that the regression gives, from the rows where the transform is defined."""
    room = _HEADROOM * np.ptp(y)
    known = {**constants, "y": y, "top": y.max() + room, "bottom": y.min() - room}
    texts = (transform.response, *transform.terms)
    columns = np.array([evaluate(position(text), {"x": x}, known) for text in texts])
    columns = columns[:, np.isfinite(columns).all(axis=0)]
    if columns.shape[1] < len(texts):
        return None
    means = columns.mean(axis=1)
    response, *terms = columns - means[:, None]
    sizes = np.abs(terms).max(axis=1)
    if not sizes.all():
        return None
    slopes = np.linalg.lstsq(np.transpose(terms) / sizes, response)[0] / sizes
    known |= {f"c{at}": c for at, c in enumerate([means[0] - slopes @ means[1:], *slopes])}
    values = {
        name: float(evaluate(position(text), {}, known))
        for name, text in transform.parameters.items()
    }
    return values if np.isfinite(list(values.values())).all() else None
