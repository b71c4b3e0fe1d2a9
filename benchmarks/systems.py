"""Rate equations for the benchmarks, with true values about which data are simulated."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from nlwidgets.formula.lines import WHICH, further_responses
from nlwidgets.formula.parse import parse_formula
from nlwidgets.library.resolve import resolve
from nlwidgets.library.systems import Axis


@dataclass(frozen=True)
class Case:
    formula: str
    truth: dict[str, float]
    times: np.ndarray
    #: Other columns, with a series for each value.
    doses: tuple[float, ...] = field(default=())

    def draw(
        self, rng: np.random.Generator, spread: float = 0.25, noise: float = 0.03
    ) -> tuple[dict[str, float], pd.DataFrame]:
        """True values near the usual ones, and a table with noise in proportion to each range."""
        truth = {name: value * np.exp(rng.normal(0, spread)) for name, value in self.truth.items()}
        first, right = parse_formula(self.formula)
        curve = resolve(right, ["dose"], axis=Axis("t"))
        table = {"t": np.tile(self.times, len(self.doses) or 1)}
        table |= {"dose": np.repeat(self.doses, len(self.times))} if self.doses else {}
        inputs = dict(table)
        for at, left in enumerate([first, *(line.args[0] for line in further_responses(right))]):
            exact = curve.evaluate({**inputs, WHICH: at}, truth)
            table[left.value] = exact + rng.normal(0, noise * np.ptp(exact), len(exact))
        return truth, pd.DataFrame(table)


def chain(count: int) -> Case:
    """A cascade whose every state is measured."""
    lines = ["s1' = -k1*s1", "s1(0) = 10", "y1 ~ s1"]
    for i in range(2, count + 1):
        lines += [f"s{i}' = k{i - 1}*s{i - 1} - k{i}*s{i}", f"s{i}(0) = 0", f"y{i} ~ s{i}"]
    truth = {f"k{i}": 0.6 + 0.5 * (i * 7 % 5) for i in range(1, count + 1)}
    return Case("\n".join(lines), truth, np.linspace(0.3, 1.2 * count, 25))


_even = np.linspace
SYSTEMS = {
    "sir": Case(
        "S' = -b*S*I/1e6; I' = b*S*I/1e6 - g*I; S(0) = 1e6; I(0) = I0; y ~ I",
        {"b": 0.45, "g": 0.12, "I0": 20},
        _even(0, 120, 41),
    ),
    "seir": Case(
        "S' = -b*S*I/5e4; E' = b*S*I/5e4 - a*E; I' = a*E - g*I; R' = g*I;"
        "S(0) = 5e4; E(0) = 10; I(0) = 0; R(0) = 0; ill ~ I; well ~ R",
        {"b": 0.9, "a": 0.25, "g": 0.2},
        _even(0, 100, 34),
    ),
    "predator and prey": Case(
        "u' = a*u - b*u*v; v' = d*u*v - c*v; prey ~ u; hunters ~ v",
        {"a": 1.1, "b": 0.04, "d": 0.002, "c": 0.5, "u_0": 500, "v_0": 12},
        _even(0, 45, 60),
    ),
    "prey alone": Case(
        "u' = a*u - u*v; v' = d*u*v - c*v; prey ~ u",
        {"a": 0.9, "d": 0.02, "c": 0.6, "u_0": 70, "v_0": 0.5},
        _even(0, 35, 70),
    ),
    "monod": Case(
        "g = mu*S/(K + S)*B; B' = g; S' = -g/Y; cells ~ B; sugar ~ S",
        {"mu": 0.5, "K": 3e-3, "Y": 4e10, "B_0": 6e6, "S_0": 2e-2},
        _even(0, 18, 19),
    ),
    "two compartments": Case(
        "G' = -ka*G; C' = ka*G - (ke + k12)*C + k21*P; P' = k12*C - k21*P;"
        "G(0) = dose; C(0) = 0; P(0) = 0; y ~ C/V",
        {"ka": 2.5, "ke": 0.25, "k12": 0.5, "k21": 0.15, "V": 40},
        np.geomspace(0.1, 48, 16),
        (100, 400),
    ),
    "progress curves": Case(
        "S' = -V*S/(K*(1 + (dose - S)/Ki) + S); S(0) = dose; y ~ dose - S",
        {"V": 2e-8, "K": 5e-6, "Ki": 8e-6},
        _even(30, 3600, 20),
        (2e-6, 1e-5, 4e-5),
    ),
    "fitzhugh nagumo": Case(
        "V' = c*(V - V^3/3 + R); R' = -(V - a + b*R)/c; V(0) = -1; R(0) = 1; y ~ V",
        {"a": 0.2, "b": 0.2, "c": 3},
        _even(0, 30, 100),
    ),
    "pendulum": Case(
        "u' = v; v' = -w2*sin(u) - c*v; y ~ u",
        {"w2": 9, "c": 0.15, "u_0": -1.2, "v_0": 1},
        _even(0, 16, 120),
    ),
    "brusselator": Case(
        "u' = a - (b + 1)*u + k*u^2*v; v' = b*u - k*u^2*v; y ~ u; z ~ v",
        {"a": 1, "b": 3, "k": 1, "u_0": 1, "v_0": 1},
        _even(0, 25, 75),
    ),
    "virus": Case(
        "T' = -b*T*V; I' = b*T*V - d*I; V' = p*I - 10*V; T(0) = 4e8; I(0) = 0; V(0) = V0;"
        "y ~ log10(V)",
        {"b": 2e-5, "d": 3, "p": 0.012, "V0": 0.2},
        _even(0.25, 8, 24),
    ),
    "infusion": Case(
        "A' = 50*(t > lag)*(t < 3) - k*A; A(0) = 0; y ~ A/V",
        {"lag": 0.7, "k": 0.3, "V": 12},
        _even(0.25, 14, 28),
    ),
    "indirect response": Case(
        "C = dose*exp(-0.2*t); R' = kin*(1 - Imax*C/(IC50 + C)) - kout*R; R(0) = kin/kout; y ~ R",
        {"kin": 30, "kout": 0.4, "Imax": 0.6, "IC50": 6},
        _even(0, 40, 14),
        (5, 25, 125),
    ),
    "stiff binding": Case(
        "b = kon*E*S - 500*C; E' = -b + kcat*C; S' = -b; C' = b - kcat*C; P' = kcat*C;"
        "E(0) = 0.1; S(0) = 10; C(0) = 0; P(0) = 0; y ~ P",
        {"kon": 200, "kcat": 2},
        _even(2, 120, 30),
    ),
    "repressors": Case(
        "u' = a/(1 + w^n) - k*u; v' = a/(1 + u^n) - k*v; w' = a/(1 + v^n) - k*w;"
        "u(0) = 4; v(0) = 1; w(0) = 0; y ~ gain*u",
        {"a": 8, "n": 3.2, "k": 0.7, "gain": 120},
        _even(0, 30, 80),
    ),
    "chain of 8": chain(8),
    "chain of 20": chain(20),
}
