"""One fit of every kind, made once."""

from functools import cache

import numpy as np
import pandas as pd

import nlwidgets as nl

MM = "rate ~ Vm*conc/(K + conc)"
GROWTH = "weight ~ logistic(Time)"
TREES = "circumference ~ logistic(age)"
KILL = "dead ~ 1/(1 + (dose/ed50)**(-b))"
load = nl.datasets.load


def simulated(curve, x, sd, seed=0):
    x = np.asarray(x, dtype=float)
    return pd.DataFrame({"x": x, "y": curve(x) + np.random.default_rng(seed).normal(0, sd, len(x))})


def sigmoid(x):
    return 10 / (1 + np.exp(-0.9 * (x - 5)))


def counts(seed=0, size=None):
    rng, x = np.random.default_rng(seed), np.linspace(0, 10, 60)
    mean = 3 * np.exp(0.3 * x)
    return pd.DataFrame({"x": x, "y": rng.poisson(rng.gamma(size, mean / size) if size else mean)})


def dated():
    frame = simulated(sigmoid, np.linspace(0, 10, 21), 0.3)
    return frame.assign(x=pd.Timestamp("2024-04-01") + pd.to_timedelta(10 * frame.x, unit="D"))


def many_groups(groups=30, rows=12, seed=0):
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(groups), rows)
    x = np.tile(np.linspace(0, 5, rows), groups)
    y = rng.uniform(5, 10, groups)[g] * np.exp(-0.6 * x) + rng.normal(0, 0.2, len(x))
    return pd.DataFrame({"x": x, "y": y, "g": g})


_RECIPES = {
    "plain": lambda: nl.fit(MM, load("puromycin").query("state == 'treated'")),
    "weighted": lambda: nl.fit(MM, load("puromycin"), weights="1/conc", exclude=[2]),
    "known_sd": lambda: nl.fit(MM, load("puromycin").assign(sd=15.0), sd="sd", known_sd=True),
    "grouped": lambda: nl.fit(MM, load("puromycin"), by={"Vm": "state"}),
    "held": lambda: nl.fit(MM, load("puromycin"), by="state", fixed={"K[treated]": 0.06}),
    "additive": lambda: nl.fit(GROWTH, load("soybean"), by={"ymax": "Variety + Year"}),
    "blocked": lambda: nl.fit("y ~ a*exp(-k*x)", many_groups(), by={"a": "g"}),
    "anova": lambda: nl.fit("WeightGain ~ mu", load("corncrake"), by="Supplement"),
    "constant": lambda: nl.fit("WeightGain ~ mu", load("corncrake")),
    "multiple": lambda: nl.fit("Volume ~ a + b*Girth + c*Height", load("trees")),
    "logged": lambda: nl.fit("log(Volume) ~ a + b*log(Girth)", load("trees")),
    "dated": lambda: nl.fit("y ~ logistic(x)", dated()),
    "power": lambda: nl.fit(GROWTH, load("soybean"), by="Variety", variance=nl.Power(by="Year")),
    "strata": lambda: nl.fit(MM, load("puromycin"), variance=nl.PerGroup("state")),
    "ar1": lambda: nl.fit(TREES, load("orange"), correlation=nl.AR1(within="Tree")),
    "symmetry": lambda: nl.fit(TREES, load("orange"), correlation=nl.CompoundSymmetry("Tree")),
    "binomial": lambda: nl.fit(KILL, load("budworm"), by={"ed50": "sex"}, family=nl.Binomial("n")),
    "poisson": lambda: nl.fit("y ~ a*exp(b*x)", counts(), family="poisson"),
    "quasi": lambda: nl.fit("y ~ a*exp(b*x)", counts(size=4), family="poisson", quasi=True),
    "negative_binomial": lambda: nl.fit(
        "y ~ a*exp(b*x)", counts(size=4), family="negative_binomial"
    ),
    "gamma": lambda: nl.fit(MM, load("puromycin"), family="gamma"),
    "huber": lambda: nl.fit(MM, load("puromycin"), by={"Vm": "state"}, loss="huber"),
    "bisquare": lambda: nl.fit(MM, load("puromycin"), by={"Vm": "state"}, loss="bisquare"),
    "absolute": lambda: nl.fit(MM, load("puromycin"), loss="absolute"),
    "mixed": lambda: nl.fit(TREES, load("orange"), random=nl.Random("ymax", by="Tree")),
}
_DOUBTFUL = {
    "at_bound": lambda: nl.fit(MM, load("puromycin"), bounds={"Vm": (None, 170)}),
    "unbounded": lambda: nl.fit(
        "y ~ V*x/(K + x)", simulated(lambda x: 2 * x - 0.01 * x * x, range(1, 13), 0.6, 2)
    ),
    "redundant": lambda: nl.fit("y ~ a*b*exp(-k*x)", many_groups(1)),
    "flat": lambda: nl.fit("y ~ gaussian(x)", simulated(lambda x: 0 * x, range(30), 1)),
    "exact": lambda: nl.fit("N ~ a*exp(k*t)", {"t": range(8), "N": 2 * np.exp(0.3 * np.arange(8))}),
    "tiny": lambda: nl.fit("y ~ a + b*x", {"x": [1, 2, 3], "y": [1.0, 2.2, 2.9]}),
}
SOUND, EVERY = list(_RECIPES), [*_RECIPES, *_DOUBTFUL]


@cache
def fit_named(name):
    return (_RECIPES | _DOUBTFUL)[name]()
