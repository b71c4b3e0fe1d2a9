"""The nlwidgets cell: the same numbers, from data that are named or embedded."""

import warnings

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from tests.cells import run_cells
from tests.data.messy import ALL, CLEAN, DATES
from tests.export.runners import (
    AWKWARD,
    assert_same,
    assert_tidy,
    awkward_fit,
    fitted_on,
    notebook,
    run,
    run_fits,
)

RATES = nl.datasets.load("puromycin")
MENTEN = "rate ~ Vm*conc/(K + conc)"
GROWTH = "mass ~ top*(1 - exp(-k*day))"

pytestmark = pytest.mark.filterwarnings("error:The data have changed")


def repeated(fit, data):
    """The cells for named and embedded data, each checked to give the fit again."""
    with notebook(df=data):
        named, embedded = (fitted_on(fit).to_code(embed_data=embed) for embed in (False, True))
    assert "fit_data" not in named and "fit_data" in embedded
    assert_same(run_fits(named, df=data).fit, fit)
    assert_same(run_fits(embedded).fit, fit)
    return [named, embedded]


def test_a_plain_fit_with_a_rival_is_short_and_shows_everything():
    fit, rival = nl.fit(MENTEN, RATES), nl.fit("rate ~ power(conc)", RATES)
    code = fit.to_code(rivals=[fit, rival], data_name="df")
    assert f'fit = nl.fit("{MENTEN}", df)\n' in code
    assert nl.__version__ in code
    assert len(code.splitlines()) <= 20
    done = run(code, df=RATES)
    pd.testing.assert_frame_equal(done.comparison, nl.compare(fit, rival))
    for shown in (fit.summary(), fit.diagnostics(), done.comparison.to_string()):
        assert str(shown) in done.printed


def test_in_a_notebook_it_finds_the_frame_and_runs(tmp_path):
    cells = [
        "import nlwidgets as nl\nother = nl.datasets.load('puromycin').assign(rate=range(23))",
        f"rates = nl.datasets.load('puromycin')\ncode = nl.fit({MENTEN!r}, rates).to_code()",
        "assert ', rates)' in code\nexec(code)",
    ]
    run_cells(cells, tmp_path)


def test_messy_frames(tmp_path):
    cells = []
    for make in ALL.values():
        data = make()
        cells += repeated(nl.fit(GROWTH, data, by={"top": "plot"}, exclude_rows=[2]), data)
    assert_tidy(cells, tmp_path)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([*range(8), *range(8)]),
        pd.Index([f"pot {n}" for n in range(16)]),
        pd.date_range("2024-01-01", periods=16, freq="12h"),
        pd.MultiIndex.from_product([["a", "b"], range(8)]),
        pd.MultiIndex.from_product([["a", "b"], pd.date_range("2024-01-01", periods=8)]),
        pd.Index(np.arange(16) / 10),
    ],
)
def test_excluded_rows_under_any_index(index):
    data = CLEAN.set_axis(index)
    fit = nl.fit(GROWTH, data, exclude=[index[2]], exclude_rows=[15])
    assert fit.n == 15 - (index == index[2]).sum()
    repeated(fit, data)


def test_every_option(tmp_path):
    def saturating(x, top, half):
        return top * x / (half + x)

    own = nl.Model(
        "mine", "a*x**b + c", domain=["b > 0"], constants={"c": 1.5}, meanings={"b": "?"}
    )
    soybean, moths = nl.datasets.load("soybean").iloc[:120], nl.datasets.load("budworm")
    ordered = RATES.assign(state=pd.Categorical(RATES.state, ["untreated", "treated"]))
    censored = RATES.astype({"rate": object}).replace({"rate": {47: "<50"}})
    summer = CLEAN.assign(day=DATES.dt.tz_localize("Europe/Paris"))
    trials = [
        (MENTEN, RATES, {"start": {"K": np.float64(1 / 3)}, "keep_start": True, "name": "mine"}),
        (MENTEN, RATES, {"fixed": {"K": 1e-5}, "bounds": {"Vm": (-np.inf, 1e22)}}),
        (MENTEN, RATES, {"start": {"K": 0.1, "Vm": 200}, "search": False, "order": "conc"}),
        (MENTEN, RATES, {"sd": "sqrt(rate)", "known_sd": True}),
        (MENTEN, RATES, {"weights": "1/conc", "loss": "huber"}),
        (
            MENTEN,
            RATES,
            {"family": "poisson", "quasi": True, "by": {"Vm": "conc"}, "fixed": {"K": 1}},
        ),
        (MENTEN, ordered, {"by": "state", "variance": nl.PerGroup("state")}),
        (MENTEN, censored, {"exclude": [1]}),
        ("log(rate) ~ level", RATES, {}),
        (saturating, RATES, {"x": "conc", "y": "rate"}),
        ("rate ~ mine(conc)", RATES, {"models": [own]}),
        ("weight ~ logistic(Time)", soybean, {"correlation": nl.AR1("Plot"), "exclude": [3]}),
        ("weight ~ logistic(Time)", soybean, {"random": nl.Random("ymax", "Plot")}),
        ("dead ~ 1/(1 + (m/dose)**b)", moths, {"family": nl.Binomial(20)}),
        ("mass ~ logistic(day)", summer, {"start": {"tm": summer.day[3]}, "exclude": [0]}),
        ("mass ~ logistic(day)", summer, {"origin": "2024-01-01"}),
    ]
    cells = [cell for f, data, given in trials for cell in repeated(nl.fit(f, data, **given), data)]
    assert_tidy(cells, tmp_path)


@pytest.mark.parametrize("excluded", [range(24), range(0, 400, 7)])
def test_a_long_list_of_excluded_rows_is_written_once(excluded, tmp_path):
    data = nl.datasets.load("soybean")
    fit = nl.fit("weight ~ logistic(Time)", data, exclude=excluded)
    code = fit.to_code(rivals=[fit.update("weight ~ gompertz(Time)")], data_name="df")
    written = code[code.index("excluded = ") : code.index("fit = nl.fit(")]
    assert len(written.splitlines()) <= 9 and code.count("exclude=excluded") == 2
    assert_same(run_fits(code, df=data).fit, fit)
    plain = fit.to_code("scipy", data_name="df")
    assert len(run(plain, df=data).fit.fun) == fit.n
    assert_tidy([code, plain], tmp_path)


def test_the_optimum_that_the_user_chose_is_kept():
    x = np.linspace(0, 20, 60)
    y = 3 * np.exp(-((x - 5) ** 2) / 2) + 4 * np.exp(-((x - 15) ** 2) / 2)
    data, start = pd.DataFrame({"x": x, "y": y}), {"a": 3, "m": 5.123456789012345, "s": 1}
    fit = nl.fit("y ~ a*exp(-((x - m)/s)**2)", data, start=start, keep_start=True)
    assert fit.params["m"] == pytest.approx(5, abs=0.01)
    assert "5.123456789012345" in repeated(fit, data)[0]


def test_awkward_names_stay_text(tmp_path):
    assert_tidy([cell for text in AWKWARD for cell in repeated(*awkward_fit(text))], tmp_path)


@pytest.mark.parametrize(
    "changed",
    [
        RATES.assign(rate=RATES.rate + (RATES.index == 5) * 1e-6),
        RATES.assign(state=RATES.state.mask(RATES.index == 0, "untreated")),
        RATES.iloc[:-1],
        RATES.iloc[::-1],
    ],
    ids=["value", "rival's group", "row removed", "another row in the excluded position"],
)
def test_changed_data_are_reported(changed):
    fit = nl.fit(MENTEN, RATES, exclude_rows=[3])
    code = fit.to_code(rivals=[fit.update(by="state")], data_name="df")
    with pytest.warns(nl.FitWarning, match="data have changed"):
        run_fits(code, df=changed)


def test_changes_that_do_not_matter_pass_in_silence():
    code = nl.fit(MENTEN, RATES, exclude=[3]).to_code(data_name="df")
    harmless = RATES.iloc[::-1].assign(note="new", conc=np.nextafter(RATES.conc, 9), state="x")
    with warnings.catch_warnings(action="error"):
        assert run_fits(code, df=harmless.astype({"rate": float})).fit.n == 22


def test_the_fingerprint_is_the_same_on_every_machine():
    assert nl.check_data("fc3e6e38d5", nl.fit(MENTEN, RATES, by="state"))


def test_a_frame_changed_since_the_fit_is_not_referred_to():
    data = RATES.copy()
    fit = fitted_on(nl.fit(MENTEN, data))
    data.loc[0, "rate"] = 0
    with notebook(df=data, fit=RATES, _=RATES, settings={"a": 1}):
        assert_same(run_fits(fit.to_code()).fit, fit)


def test_rivals_on_another_frame_and_names_that_would_clash():
    fit = nl.fit(MENTEN, RATES)
    rival = nl.fit("rate ~ a + b*dose", RATES.assign(dose=np.log(RATES.conc)))
    with notebook(rivals=RATES):
        done = run_fits(fitted_on(fit, "rivals").to_code(rivals=rival), rivals=RATES)
    assert done.rivals is RATES
    assert_same(done.rivals_2[0], rival)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"target": "scipi"}, "Did you mean `scipy`"),
        ({"data_name": "df); import os; ("}, "name of a variable"),
        ({"data_name": RATES}, "name of a variable"),
        ({"rivals": ["logistic"]}, "list of fits"),
    ],
)
def test_bad_arguments(given, message):
    with pytest.raises(nl.InputError, match=message):
        nl.fit(MENTEN, RATES).to_code(**given)


def test_data_too_large_for_a_cell_are_refused(monkeypatch):
    monkeypatch.setattr("nlwidgets.export.embedding.MOST_CELLS", 40)
    with pytest.raises(nl.InputError, match=r"46 values.*data_name"):
        nl.fit(MENTEN, RATES).to_code()


@pytest.mark.parametrize(
    ("headers", "typed"),
    [
        (["Conc\n(ppm)", "Rate\n(per min)", " the  state"], None),
        ([("conc", "ppm"), ("rate", "cpm"), ("state", "is")], ["conc_ppm", "rate_cpm", "state_is"]),
    ],
)
def test_the_cell_runs_however_the_call_spelt_the_headers(headers, typed):
    data = RATES[["conc", "rate", "state"]].set_axis(pd.Index(headers), axis=1)
    x, y, group = typed or headers
    options = {"by": {"Vm": group}, "weights": f"1/`{x}`", "variance": nl.Power(x)}
    fit = nl.fit(f"`{y}` ~ Vm*`{x}`/(K + `{x}`)", data, **options)
    assert_same(run_fits(fit.to_code(embed_data=True)).fit, fit)
