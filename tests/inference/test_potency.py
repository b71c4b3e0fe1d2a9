"""Effective doses, pEC50 and relative potency. All data are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import t

import nlwidgets as nl
from nlwidgets.data import molar
from nlwidgets.library.effective_doses import MODELS
from tests.data.plates import REPS, SETS, long_form, wide_plate

PLATE = wide_plate()
LIMITS = ["estimate", "lower", "upper"]


@pytest.fixture(scope="module")
def both():
    return nl.fit("dose_response", PLATE, x="conc", y=SETS, by={"ec50": "series"})


@pytest.mark.parametrize(
    ("name", "turned"),
    [(name, None) for name in MODELS]
    + [("dose_response5", "hill"), ("dose_response_log", "hill"), ("log_logistic3", "b")],
)
def test_each_model_has_gone_that_share_of_the_way_at_its_effective_dose(name, turned):
    model, is_logged = nl.models[name], name == "dose_response_log"
    values = {n: -v if n == turned else v for n, v in model.example.items()}
    x = np.linspace(-9, -5, 30) if is_logged else np.geomspace(0.05, 300, 30)
    y = model(x, **values)
    noisy = np.random.default_rng(0).normal(y, 0.005 * np.ptp(y))
    fit = nl.fit(f"y ~ {name}(x)", {"x": x, "y": noisy}, start=values)
    doses = fit.potency([10, 50, 75], unit="", method="wald")["estimate"].to_numpy()
    at = np.append([1e-60, 1e60], doses)
    none, full, *there = model(np.log10(at) if is_logged else at, **fit.params)
    assert (there - none) / (full - none) == pytest.approx([0.1, 0.5, 0.75])


def test_the_intervals_are_those_of_the_profile(both):
    table = both.potency()
    assert list(table.loc["B"].index) == ["EC10", "EC50", "pEC50", "EC90"]
    for row, text in {"EC50": "ec50", "pEC50": "-log10(ec50)", "EC90": "ec50*9**(-1/hill)"}.items():
        expected = both.derive(text)[[*LIMITS, "se"]].to_numpy()
        found = table.xs(row, level="quantity")[[*LIMITS, "se"]].to_numpy()
        assert found == pytest.approx(expected, rel=1e-4, abs=0)


def test_the_answer_does_not_depend_on_how_the_dose_is_written():
    long = long_form(PLATE[1:], REPS)
    long = long.assign(conc_nM=long.conc * 1e9, logc=np.log10(long.conc))
    calls = ["(conc)", "(conc_nM)", "(conc_nM/1000)", "_log(logc)", "_log(log10(conc_nM))"]
    first, *others = (nl.fit(f"od ~ dose_response{call}", long).potency(50) for call in calls)
    assert [one["unit"].iloc[0] for one in others] == ["nM", "nM", "M", "nM"]
    for table in others:
        assert list(table.loc["pEC50", LIMITS]) == pytest.approx(
            list(first.loc["pEC50", LIMITS]), rel=1e-5
        )


@pytest.mark.parametrize(
    ("header", "highest", "unit"),
    [
        ("Conc (µM)", 1e-3, "µM"),
        ("dose_um", 30, "µM"),
        ("log [M]", 1e-5, "M"),
        ("c, nmol/L", 30, "nM"),
        ("conc", 1e-5, "M"),
        ("[agonist]", 1e-5, "M"),
        ("conc", 30, None),
        ("dose (g/mL)", 1e-5, None),
        ("dose_mg", 1e-3, None),
        ("rain_mm", 30, None),
        ("rate (nM/min)", 30, None),
    ],
)
def test_the_unit_is_read_from_the_header(header, highest, unit):
    assert molar.unit_of(header, np.array([0, highest])) == unit


def test_a_wald_interval_stays_above_zero_and_a_dose_past_the_data_is_marked():
    fit = nl.fit("dose_response", PLATE, x="conc", y="B1")
    table = fit.potency([50, 99.9], method="wald")
    assert fit.derive("ec50*999**(-1/hill)", method="wald")["lower"].iloc[0] < 0
    assert table.loc["EC99.9", "lower"] > 0
    assert table["extrapolated"].tolist() == [False, False, True]


def test_a_potency_ratio_is_the_reference_ec50_over_the_groups(both):
    found = both.relative_potency("B").loc["A / B"]
    assert list(found[LIMITS]) == pytest.approx(
        list(both.derive("ec50[B]/ec50[A]").iloc[0][LIMITS]), rel=0.005
    )
    assert both.relative_potency(percent=90).loc["B / A", "estimate"] == pytest.approx(
        1 / found["estimate"]
    )


def test_controls_with_no_dose_have_no_potency():
    long = long_form(PLATE)
    long = long.assign(series=long["series"].where(long.conc > 0, "vehicle"))
    fit = nl.fit("od ~ dose_response(conc)", long, by={"ec50": "series"})
    assert list(fit.potency(50).index.unique("series")) == ["A", "B"]
    assert list(fit.relative_potency().index) == ["B / A"]


def test_every_flat_group_is_listed_with_no_interval():
    flat = long_form(PLATE).assign(od=np.random.default_rng(0).normal(50, 2, 50))
    table = nl.fit("od ~ dose_response(conc)", flat, by="series").potency()
    assert list(table.index.unique("series")) == ["A", "B"]
    assert table["lower"].isna().all()


def test_what_cannot_be_answered_is_refused(both):
    for percent in (0, 100, "90", [], None):
        with pytest.raises(nl.InputError, match="percentage"):
            both.potency(percent)
    with pytest.raises(nl.InputError, match="reference"):
        both.relative_potency("C")
    long = pd.DataFrame(long_form(PLATE))
    with pytest.raises(nl.InputError, match="nothing to compare"):
        nl.fit("od ~ dose_response(conc)", long).relative_potency()
    with pytest.raises(nl.InputError, match="`inverse` gives"):
        nl.fit("od ~ dose_response(conc) + slope*conc", long).potency()


@pytest.mark.parametrize(("header", "factor"), [("dose", 1), ("dose (nM)", 1e9)])
def test_doses_may_be_written_with_their_units(header, factor):
    texts = [0, "100 pM", "0,3 nM", "1nM", "3 nM", "10 nM", "30 nM", "0.1 uM", "0.3 µM", "1 μM"]
    doses = np.array([0, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000]) * 1e-9
    fit = nl.fit("dose_response", PLATE.assign(**{header: texts}), x=header, y=REPS)
    plain = nl.fit("dose_response", PLATE.assign(conc=doses), x="conc", y=REPS)
    assert fit.params["ec50"] / factor == pytest.approx(plain.params["ec50"], rel=1e-6, abs=0)
    assert fit.potency().loc["pEC50", "estimate"] == pytest.approx(-np.log10(plain.params["ec50"]))
    assert fit.predict({header: ["3 nM"]})["fit"].iloc[0] == pytest.approx(fit.fitted.iloc[12])


@pytest.mark.parametrize("cells", [["1 nM", "3"], ["450 nm", "500 nm"], ["6M", "12M"]])
def test_other_text_is_not_taken_for_a_concentration(cells):
    with pytest.raises(nl.InputError, match="not a number"):
        nl.fit("y ~ a*x", {"x": cells * 2, "y": [1, 2, 3, 4]})


@pytest.mark.parametrize("model", ["dose_response(conc)", "dose_response_log(logc)"])
def test_a_curve_that_has_only_begun_to_fall_has_the_limits_that_refits_give(model):
    conc = np.geomspace(1e-9, 1e-5, 9).repeat(3)
    y = np.random.default_rng(0).normal(100 / (1 + (conc / 2e-5) ** 0.9), 4)
    fit = nl.fit(f"y ~ {model}", {"conc": conc, "logc": np.log10(conc), "y": y})
    assert fit.params["bottom"] < -1e4
    table, name = fit.potency(), fit.params.index[2]
    assert table.loc["EC50", "upper"] == -table.loc["pEC50", "lower"] == np.inf
    assert fit.flags[0].params == ("bottom", name)
    assert table["se"].isna().all()
    lowest = table.loc["EC50", "lower"] if name == "ec50" else -table.loc["pEC50", "upper"]
    for held in {name: lowest}, {"bottom": fit.conf_int().loc["bottom", "upper"]}:
        tau = np.sqrt(fit.update(fixed=held).rss - fit.rss) / fit.sigma
        assert tau == pytest.approx(t.ppf(0.975, fit.df_resid), rel=0.01)


def test_cells_with_units_give_the_pec50_however_large_the_doses():
    spelt = PLATE.assign(
        conc=[f"{dose:g} mM" for dose in PLATE["conc"] * 1e3 / PLATE["conc"].max()]
    )
    fit = nl.fit("dose_response", spelt, x="conc", y=REPS)
    assert fit.potency().loc["pEC50", "estimate"] == pytest.approx(-np.log10(fit.params["ec50"]))
    found = fit.predict(["20 mM", "500 uM"])["fit"]
    assert found.tolist() == pytest.approx(fit.predict([0.02, 5e-4])["fit"].tolist())


@pytest.mark.parametrize(("name", "shift"), [("dose", 0), ("log [M]", -10)])
def test_a_dose_with_a_unit_is_refused_where_the_column_has_none(name, shift):
    fit = nl.fit("linear", {name: np.arange(5) + shift, "y": [1, 2, 4, 5, 7]}, x=name, y="y")
    with pytest.raises(nl.InputError, match="not known to hold molar"):
        fit.predict(["3 nM"])


def test_a_first_row_of_a_dose_with_its_unit_and_a_word_is_data():
    data = {"conc": [f"{n} nM" for n in range(1, 8)], "y": ["ND", 2.1, 2.9, 4.2, 5, 5.9, 7.1]}
    fit = nl.fit("y ~ a + b*conc", data, sd=0.1, known_sd=True, detection_limit=1.5)
    assert (fit.n, fit.flags) == (7, ())
    assert fit.goodness()["adjusted_r2"] == pytest.approx(1 - (1 - fit.pseudo_r2) * 5 / 4)
