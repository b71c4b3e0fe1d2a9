"""Reference answers from R and NIST, and the fits that should reproduce them.

Answers for the open data are kept in `tests/answers/`. The rest may not be redistributed: they
are read from `../shared/`, and their tests skip where that folder is absent.
"""

import json
from pathlib import Path

import pandas as pd
import pytest

import nlwidgets as nl

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
ABSENT = "needs reference material in ../shared, which may not be redistributed"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason=ABSENT)


def shared_json(path):
    if not SHARED.is_dir():
        pytest.skip(ABSENT)
    return json.loads((SHARED / path).read_text())


def all_cases(topic):
    path = SHARED / "reference/answers" / f"{topic}.json"
    path = path if path.exists() else ROOT / "tests/answers" / f"{topic}.json"
    return {c["id"]: c for c in json.loads(path.read_text())["cases"]} if path.exists() else {}


def cases(topics, having=None, kinds=None):
    """Cases to parametrise over, chosen by a key of their results or by their kind."""
    return [
        pytest.param(case, id=name)
        for topic in topics.split()
        for name, case in all_cases(topic).items()
        if (having is None or having in case["results"])
        and (kinds is None or case["kind"] in kinds.split())
    ]


def case_named(topic, name):
    return all_cases(topic).get(name) or pytest.skip(ABSENT)


def data_of(case):
    folder, name = case["data"]["file"].split("/")
    base = ROOT / "nlwidgets/datasets/tables" if folder == "open" else SHARED / "reference/external"
    frame = pd.read_csv(base / name, keep_default_na=False)
    return frame.query(case["data"]["filter"]) if "filter" in case["data"] else frame


def _variance(given):
    if given["type"] == "ident":
        return nl.PerGroup(given["by"])
    kind = {"power": nl.Power, "exp": nl.Exponential, "const_power": nl.ConstPower}
    return kind[given["type"]](of=given["covariate"], by=given.get("by"))


def _correlation(given):
    if given["type"] == "car1":
        return nl.CAR1(time=given["time"], within=given["group"])
    return (nl.AR1 if given["type"] == "ar1" else nl.CompoundSymmetry)(within=given["group"])


def options_of(case):
    model = case["model"]
    options = {key: model[key] for key in ("fixed", "weights", "family") if key in model}
    lower, upper = model.get("lower", {}), model.get("upper", {})
    if lower or upper:
        options["bounds"] = {name: (lower.get(name), upper.get(name)) for name in lower | upper}
    if "by" in model:
        options["by"] = {name: by.replace(":", "*") for name, by in model["by"].items()}
    if "variance" in model:
        options["variance"] = _variance(model["variance"])
    if "correlation" in model:
        options["correlation"] = _correlation(model["correlation"])
    if "trials" in model:
        options["family"] = nl.Binomial(trials=model["trials"])
    if "loss" in model:
        options["loss"] = model["loss"]["type"]
    if random := model.get("random"):
        correlated = random["covariance"] == "general"
        options["random"] = nl.Random(
            random["parameters"], by=random["group"].replace(":", "*"), correlated=correlated
        )
    return options


def formula_of(case):
    return f"{case['model']['response']} ~ {case['model']['formula']}"


def fit_of(case, **more):
    """The case's fit, with no start."""
    return nl.fit(formula_of(case), data_of(case), **options_of(case) | more)
