"""Controls with a label of their own, all at dose 0. The plates are simulated."""

import pickle

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from nlwidgets.workbench.drawing import draw
from tests.export.runners import needs_r, run, run_r
from tests.workbench.benches import bench_on, fitted, send, start_of

pytestmark = pytest.mark.filterwarnings("error::nlwidgets.FitWarning")

MODEL, TYPED = "y ~ log_logistic4(dose)", "y ~ c + (d - c)/(1 + (dose/e)**b)"
BY = {"e": "compound"}


def plate(control="vehicle", seed=0):
    doses = np.append(np.tile(np.geomspace(0.01, 100, 8).repeat(4), 3), np.zeros(8))
    names = np.repeat(["a", "b", "c", control], [32, 32, 32, 8])
    curve = 5 + 95 / (1 + (doses / np.repeat([0.3, 1, 4, 1], [32, 32, 32, 8])) ** 1.2)
    rng, run = np.random.default_rng(seed), np.arange(104) % 4
    y = curve * rng.normal(1, 0.04, 4)[run] + rng.normal(0, 3, 104)
    return pd.DataFrame({"compound": names, "dose": doses, "run": run, "y": y})


def relabelled(df):
    """The usual way round it, which gives the same likelihood."""
    return df.assign(compound=df["compound"].where(df["dose"] > 0, "a"))


@pytest.mark.parametrize(
    ("model", "control", "options"),
    [
        (MODEL, "vehicle", {"by": BY}),
        (TYPED, "DMSO", {"by": {"e": "compound", "b": "compound"}}),
        (MODEL, "DMSO", {"by": {"e": "compound + run"}}),
        (MODEL, "vehicle", {"by": {"e": "compound + run"}}),
        (MODEL, "DMSO", {"by": {"e": "compound*run"}}),
        (MODEL, "DMSO", {"by": {"c": "compound", **BY}, "bounds": {"c": (0, None)}}),
        (MODEL, "DMSO", {"by": BY, "variance": nl.Exponential()}),
        (MODEL, "DMSO", {"by": BY, "correlation": nl.CompoundSymmetry("run")}),
        (MODEL, "DMSO", {"by": BY, "random": nl.Random(["d"], by="run")}),
        (MODEL, "DMSO", {"by": BY, "loss": "huber"}),
        ("y ~ a + e*dose", "DMSO", {"by": BY}),
    ],
)
def test_controls_are_as_if_they_were_any_compound_at_dose_zero(model, control, options):
    fit, same = (
        nl.fit(model, df, **options) for df in (plate(control), relabelled(plate(control)))
    )
    assert not fit.flags
    assert (fit.df_resid, fit.glance()["k"].item()) == (same.df_resid, same.glance()["k"].item())
    for table in (
        lambda f: f.tidy().drop(columns="p"),
        lambda f: f.anova()[["df", "f"]],
        lambda f: f.contrasts("e", "compound", ratio=True)[["estimate", "lower", "upper"]],
        lambda f: f.means("e", "compound"),
        lambda f: f.derive("2*e", method="wald"),
    ):
        pd.testing.assert_frame_equal(table(fit), table(same), rtol=2e-3)


@pytest.mark.parametrize("model", [MODEL, TYPED])
def test_with_nothing_shared_controls_have_only_a_baseline(model):
    df = plate()
    fit = nl.fit(model, df, by="compound")
    (own,) = (name for name in fit.params.index if "vehicle" in name)
    assert fit.params[own] == pytest.approx(df["y"][df["dose"] == 0].mean())
    assert fit.params[own.replace("vehicle", "a")] > 90
    assert [len(fit.contrasts(name)) for name in (own[0], "e")] == [6, 3]
    assert np.isfinite(fit.cross_validate(5).rmse)


def test_controls_have_no_curve():
    fit = pickle.loads(pickle.dumps(nl.fit(MODEL, plate(), by=BY)))
    for method in ("wald", "bootstrap"):
        found = fit.predict({"dose": [0, 1], "compound": "vehicle"}, "prediction", method=method)
        assert found["fit"][0] == pytest.approx(fit.params["d"])
        assert found[["fit", "lower", "upper"]].notna().sum(axis=1).tolist() == [3, 0]
    assert fit.inverse(50).index.tolist() == ["a", "b", "c"]
    assert fit.features().index.unique(0).tolist() == ["a", "b", "c"]
    assert "`e` cannot affect the rows of `vehicle`" in str(fit.summary())
    assert fit.fixed.empty
    for ask in (fit.derive, fit.profile):
        with pytest.raises(nl.InputError, match="no row of that group depends on it"):
            ask("e[vehicle]")
    assert nl.compare(fit.update(by=None), fit)["df1"].iloc[1] == 2
    assert fit.plot().axes


def test_a_control_keeps_its_curve_along_another_predictor():
    s, i = np.tile([1.0, 2, 4, 8, 16], 6), np.repeat([0.0, 0, 1, 4, 1, 4], 5)
    ki, noise = np.repeat([1, 2, 0.5], 10), np.random.default_rng(0).normal(0, 0.1, 30)
    data = {"s": s, "i": i, "drug": np.repeat(["none", "p", "q"], 10)}
    data["v"] = 10 * s / (3 * (1 + i / ki) + s) + noise
    fit = nl.fit("v ~ vmax*`s`/(km*(1 + `i`/ki) + `s`)", data, by={"ki": "drug"})
    assert fit.params.index.tolist() == ["vmax", "km", "ki[p]", "ki[q]"]
    assert [len(fit.inverse(3, at={"i": dose})) for dose in (0, 1)] == [3, 2]


def test_a_group_that_merely_misses_its_break_keeps_it():
    x, group = np.tile(np.arange(1.0, 11), 2), np.repeat(["early", "late"], 10)
    y = np.minimum(x, np.repeat([5, 50], 10)) + np.random.default_rng(0).normal(0, 0.01, 20)
    start = {"xs[late]": 50}
    with pytest.warns(nl.FitWarning, match="no upper limit"):
        fit = nl.fit(
            "y ~ linear_plateau(x)", {"x": x, "y": y, "g": group}, by={"xs": "g"}, start=start
        )
    assert "xs[late]" in fit.params


def test_the_widget_draws_no_curve_for_controls():
    bench = bench_on(plate(), "dose", "y", "log_logistic4", by=BY)
    fit = fitted(bench)
    *curves, control = (line.y for line in draw(bench).lines if line.kind == "fit")
    assert all(np.ptp(y[np.isfinite(y)]) > 50 for y in curves)
    assert control[np.isfinite(control)] == pytest.approx(fit.params["d"])


def test_the_handles_are_on_a_group_with_a_curve_and_the_state_opens_again():
    df = plate("0 control")
    widget = nl.CurveFitter(df, x="dose", y="y", model="log_logistic4", by="compound")
    fit, again = widget.fit(), nl.CurveFitter(df, state=widget.state)
    assert again.result.params.to_dict() == pytest.approx(fit.params.to_dict())
    bench = bench_on(df, "dose", "y", "log_logistic4", by="compound")
    send(bench, "type_value", name="e", value="0.5")
    assert start_of(bench)["e[a]"] == 0.5


def test_the_scipy_cell_has_no_coefficient_for_controls():
    fit = nl.fit(MODEL, plate("DMSO"), by={"e": "compound + run"})
    cell = run(fit.to_code(target="scipy"), df=plate("DMSO"))
    assert cell.fit.x == pytest.approx(fit.params.to_numpy(), rel=1e-4)


@needs_r
def test_r_agrees(tmp_path):
    errors = {"nls": {}, "gnls": {"variance": nl.Exponential("run")}}
    fits = {
        f"{name} {design}": nl.fit(MODEL, plate("DMSO"), by={"e": design}, **options)
        for name, options in errors.items()
        for design in ("compound", "compound + run")
    }
    found = run_r({name: fit.to_code(target="r") for name, fit in fits.items()}, tmp_path)
    for name, fit in fits.items():
        assert found[name]["se"].to_dict() == pytest.approx(fit.se.to_dict(), rel=1e-2)


@pytest.mark.parametrize(("seed", "unit"), [(0, 1), (1, 1e-9), (4, 1e6), (9, 1)])
def test_a_slope_that_has_run_away_is_still_a_parameter(seed, unit):
    dose, noise = np.repeat([0, 0.1, 1, 3, 10, 30, 100], 2), np.random.default_rng(seed)
    simulated = pd.concat(
        pd.DataFrame({"g": g, "x": dose * unit, "y": noise.normal(100 / (1 + dose / ec50), 3)})
        for g, ec50 in [("a", 5 if seed % 2 else np.inf), ("b", np.inf)]
    )
    with pytest.warns(nl.FitWarning):
        fit = nl.fit("y ~ dose_response(x)", simulated, by="g")
    assert len(fit.params) == 8
