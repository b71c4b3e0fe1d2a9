"""Unknown samples, read from a standard curve. All the data are simulated."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import nlwidgets as nl
from tests.inference.zoo import EVERY, fit_named

# fmt: off
STANDARDS = pd.DataFrame({
    "x": np.repeat(2000 / 2.5 ** np.arange(8)[::-1], 2),
    "y": [0.1223, 0.1616, 0.2627, 0.2015, 0.3993, 0.4383, 0.8516, 0.8742,
          1.5903, 1.5591, 2.243, 2.1405, 2.6455, 2.6093, 2.7652, 2.7889],
})
UNKNOWNS = pd.DataFrame({
    "sample": [*"AABBBCC", "low", "low", "low", "high", "high", "over", "over"],
    "y": [0.4432, 0.4436, 1.3583, 1.4004, 1.3786, 2.4, 2.4483,
          0.1322, 0.0919, 0.1441, 2.8603, 2.8312, 3.1876, 3.1838],
})
# fmt: on
ELISA = nl.fit("y ~ dose_response(x)", STANDARDS)
ANSWER = ["estimate", "lower", "upper"]


def test_the_answers_of_r():
    """From R 4.2.2, by nls, deriv and uniroot."""
    found = ELISA.calibrate(UNKNOWNS)
    expected = [
        [21.5516696, 17.9329139, 25.3689720],
        [102.548697, 95.7367957, 109.790173],
        [479.976437, 420.514852, 553.920359],
        [1.79992730, 0, 5.35328013],
        [4623.14578, 1930.17523, np.inf],
        [np.nan] * 3,
    ]
    assert_allclose(found[ANSWER], expected, rtol=1e-6)
    assert list(found) == ["estimate", "se", "lower", "upper", "n", "status"]
    assert found["n"].to_dict() == {"A": 2, "B": 3, "C": 2, "low": 3, "high": 2, "over": 2}
    assert found["status"].tolist() == [*["ok"] * 3, *["extrapolated"] * 2, "out_of_range"]


def test_a_weighted_line_has_fiellers_limits():
    x, sd = np.arange(1.0, 9), np.tile([0.1, 0.3], 4)
    data = {"x": x, "y": np.random.default_rng(0).normal(9 - x, sd), "sd": sd}
    fit, y, weights = nl.fit("y ~ a + b*x", data, sd="sd"), [4.0, 4.4], [100, 25]
    found = fit.calibrate({"sample": "s", "y": y, "sd": [0.1, 0.2]})
    (a, b), v, t2 = fit.params, fit.cov.to_numpy(), stats.t.ppf(0.975, 6) ** 2
    gap, scatter = np.average(y, weights=weights) - a, fit.sigma**2 / sum(weights)
    roots = np.roots(
        [b**2 - t2 * v[1, 1], -2 * (gap * b + t2 * v[0, 1]), gap**2 - t2 * (scatter + v[0, 0])]
    )
    assert_allclose(found[ANSWER].iloc[0], [gap / b, *np.sort(roots)])


@pytest.mark.parametrize("name", EVERY)
def test_every_kind_of_fit_inverts_its_own_band_or_is_refused(name):
    fit = fit_named(name)
    problem = fit.solution.problem
    if name in ("ar1", "symmetry", "dated", "anova", "constant"):
        with pytest.raises(nl.InputError, match=r"correlated|dates|no predictor"):
            fit.calibrate(problem.table.frame)
        return
    rows = problem.table.frame.iloc[:: len(problem.table) // 3]
    found, x = fit.calibrate(rows, sample=None), fit.curve.variables[0]
    assert found["estimate"].isna().all() == (name == "flat")
    rows, found = rows[found["estimate"].notna()], found[found["estimate"].notna()]
    y = rows.eval("dead/n" if name == "binomial" else fit.formula.split("~")[0])
    assert_allclose(fit.predict(rows.assign(**{x: found["estimate"]}))["fit"], y, atol=1e-8)
    if problem.family is None and name not in ("exact", "flat"):
        is_met = np.isfinite(found["upper"])
        band = fit.predict(rows.assign(**{x: found["upper"]})[is_met], "prediction")
        miss = band[["lower", "upper"]].sub(y[is_met], axis=0).abs().min(axis=1)
        assert (miss < 0.03 * (band["upper"] - band["lower"])).all()
    assert not (found["lower"] > found["upper"]).any()


@pytest.mark.parametrize("tenfold", [10, "1:10", "1/10", "10x", "1 in 10", "10"])
def test_a_dilution_multiplies(tenfold):
    plain, columns = ELISA.calibrate(UNKNOWNS), ["se", *ANSWER]
    for dilution in ("d", 10):
        found = ELISA.calibrate(UNKNOWNS.assign(d=tenfold), dilution=dilution)
        assert_allclose(found[columns], 10 * plain[columns], rtol=1e-9)


def test_a_dilution_adds_to_a_logarithm():
    logs = STANDARDS.assign(x=np.log10(STANDARDS["x"] / 100))
    fit, some = nl.fit("y ~ dose_response_log(x)", logs), UNKNOWNS.head(7)
    found = 100 * 10 ** fit.calibrate(some, dilution=5)[ANSWER]
    assert_allclose(found, ELISA.calibrate(some, dilution=5)[ANSWER], rtol=1e-5)
    assert_allclose(fit.back_calculate()["recovery"], ELISA.back_calculate()["recovery"], 1e-5)
    with pytest.raises(nl.InputError, match="logarithm"):
        nl.fit("y ~ a + b*x", logs).calibrate(some, dilution=5)


def diluted(amount, *folds):
    y = ELISA.predict(amount / np.array(folds))["fit"].to_numpy()
    return pd.DataFrame({"sample": "s", "d": folds, "y": y})


def test_several_dilutions_make_one_sample():
    wells = diluted(9000, 1, 30, 90)
    one = ELISA.calibrate(wells, dilution="d", details=True).iloc[0]
    assert_allclose(one["estimate"], 9000)
    assert (one["n"], one["status"], one["note"]) == (2, "ok", "1 well out of range left out")
    assert one["se"] < ELISA.calibrate(wells, None, "d")["se"].min()


@pytest.mark.parametrize(
    ("y", "folds"), [([1.0, 1.6], [1, 1]), ([1.0, 1.0], [1, 4]), ([1.0, 3.3], [1, 100])]
)
def test_wells_that_disagree_are_warned_of(y, folds):
    with pytest.warns(nl.FitWarning, match="The wells of `s` differ"):
        ELISA.calibrate({"sample": "s", "y": y, "d": folds}, dilution="d")


def test_a_reading_just_beyond_the_curve_has_one_limit():
    found = ELISA.calibrate([0.09, 2.9, np.nan])
    assert found["status"].tolist() == ["out_of_range", "out_of_range", "missing"]
    assert found["estimate"].isna().all()
    assert (found["lower"][0], found["upper"][1]) == (0, np.inf)
    band = ELISA.predict([found["upper"][0], found["lower"][1]], "prediction")
    assert_allclose([band["lower"][0], band["upper"][1]], [0.09, 2.9])


def test_a_censored_well_gives_a_limit_and_no_estimate():
    wells = {"sample": [*"aabbcd"], "y": ["2.4", ">2.5", "<0.3", "<0.3", "ND", ">9"]}
    found, at_limits = ELISA.calibrate(wells), {"sample": [*"aabb"], "y": [2.4, 2.5, 0.3, 0.3]}
    lower, upper = ELISA.calibrate(at_limits)[["lower", "upper"]].to_numpy().diagonal()
    expected = [[np.nan, lower, np.inf], [np.nan, 0, upper], *[[np.nan] * 3] * 2]
    assert_allclose(found[ANSWER], expected)
    assert set(found["status"]) == {"out_of_range"}
    fit = ELISA.update(detection_limit=0.3)
    assert_allclose(fit.calibrate(["ND", "<0.3"])["upper"].diff()[1], 0)


def test_a_curve_that_turns_needs_a_branch():
    fit = nl.fit("y ~ quadratic(x)", {"x": range(6), "y": [0.1, 1.7, 2.9, 3.3, 3.2, 2.9]})
    assert fit.calibrate([1, 3])["status"].tolist() == ["ok", "ambiguous"]
    assert 2 < fit.calibrate(3, between=(0, 3.5))["estimate"][0] < 3


def test_each_plate_reads_its_own_unknowns():
    plate = pd.concat([STANDARDS, UNKNOWNS.head(7)])
    both = pd.concat([plate.assign(plate=1), plate.assign(plate=2, x=2 * plate["x"])])
    fit = nl.fit("y ~ dose_response(x)", both, by="plate")
    found = fit.calibrate()["estimate"].unstack("plate")
    assert_allclose(found, np.outer(ELISA.calibrate(UNKNOWNS.head(7))["estimate"], [1, 2]), 1e-6)
    with pytest.raises(nl.InputError, match="a curve for each `plate`"):
        fit.calibrate(UNKNOWNS)


def test_replicates_side_by_side():
    pairs = np.vstack([STANDARDS["y"].to_numpy().reshape(-1, 2), [[0.4432, 0.4436]]])
    wide = pd.DataFrame(pairs, columns=["a", "b"]).assign(x=[*STANDARDS["x"][::2], np.nan])
    fit, expected = nl.fit("dose_response", wide, x="x", y=["a", "b"]), ELISA.calibrate(UNKNOWNS)
    long = wide.tail(1).melt("x", value_name="response").assign(sample=8).drop(columns="x")
    with pytest.raises(nl.InputError, match="`a` and `b`, or all in one column `response`"):
        fit.calibrate(long.rename(columns={"response": "od"}))
    for found in map(fit.calibrate, (None, wide.tail(1).drop(columns="x"), long)):
        assert_allclose(found.loc[8, ANSWER].tolist(), expected.loc["A", ANSWER].tolist(), 1e-6)
    assert fit.calibrate({"a": [1.0]})["n"].tolist() == [1]


def test_the_standards_are_read_back():
    found = ELISA.back_calculate()
    bottom, top, ec50, hill = ELISA.params[["bottom", "top", "ec50", "hill"]]
    y = STANDARDS.groupby("x")["y"].mean()
    expected = ec50 * ((y - bottom) / (top - y)) ** (1 / hill)
    assert_allclose(found["recovery"], 100 * expected / y.index)
    line = nl.fit("y ~ a + b*x", STANDARDS, exclude=[0, 1]).back_calculate()
    assert (set(found["status"]), len(line), line["status"].iloc[0]) == ({"ok"}, 7, "poor")


def test_a_python_function_and_rate_equations_read_as_their_formula_does():
    def rise(x, top, k):
        return np.array([top * (1 - np.exp(-k * float(one))) for one in x])

    expected = nl.fit("y ~ top*(1 - exp(-k*x))", STANDARDS).calibrate([1.0, 2.0])
    start = {"top": 2.7, "k": 0.007}
    for model, y in ((rise, "y"), ("R' = k*(top - R); R(0) = 0; y ~ R", None)):
        fit = nl.fit(model, STANDARDS, x="x", y=y, start=start, search=False)
        assert_allclose(fit.calibrate([1.0, 2.0])[ANSWER], expected[ANSWER], rtol=1e-4)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({}, "no unknowns"),
        ({"unknowns": {"od": [1.0]}}, "no column `y`"),
        ({"unknowns": UNKNOWNS, "sample": "smple"}, "Did you mean `sample`"),
        ({"unknowns": UNKNOWNS, "dilution": 0}, "above zero"),
        ({"unknowns": UNKNOWNS.assign(d=np.nan), "dilution": "d"}, "Write 1 for"),
        ({"unknowns": UNKNOWNS, "dilution": "sample"}, "as 10 or as 1:10"),
        ({"unknowns": [np.inf]}, "no finite `y`"),
        ({"unknowns": []}, "no rows"),
    ],
)
def test_bad_input_is_refused(asked, message):
    with pytest.raises(nl.InputError, match=message):
        ELISA.calibrate(**asked)


def test_wide_unknowns_may_have_more_replicates_than_the_standards():
    pairs = np.reshape(STANDARDS["y"], (-1, 2))
    wide = pd.DataFrame(pairs, columns=["od1", "od2"]).assign(x=np.array(STANDARDS["x"])[::2])
    fit = nl.fit("dose_response", wide, x="x", y=["od1", "od2"])
    found = fit.calibrate({"od1": [1.0], "od2": [1.1], "od3": [1.3], "plate2": [7]})
    long = fit.calibrate({"sample": [0] * 3, "response": [1.0, 1.1, 1.3]})
    assert found.to_numpy().tolist() == long.to_numpy().tolist()
