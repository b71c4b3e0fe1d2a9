"""R's and the sources' answers, for every block that is computed from a fit."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nlwidgets as nl
from tests.reference import all_cases, case_named, cases, data_of, fit_of

TOPICS = "published inference groups paper smoothers_linear"
_FITS = {}


def fitted(case):
    if case["id"] not in _FITS:
        _FITS[case["id"]] = fit_of(case)
    return _FITS[case["id"]]


def named(name):
    return next(all_cases(topic)[name] for topic in TOPICS.split() if name in all_cases(topic))


def close(found, expected, rtol=1e-5, atol=0.0):
    assert_allclose(np.asarray(found, dtype=float), expected, rtol=rtol, atol=atol)


def same_p(found, expected, rtol=1e-5):
    close(np.log(found), np.log(expected), rtol=3 * rtol, atol=rtol)


@pytest.mark.parametrize(
    "case", cases(f"{TOPICS} nonnormal", "wald95_lower") + cases("gnls paper", "iterated")
)
def test_wald_tests_and_limits(case):
    results = case["results"].get("iterated", case["results"])
    table, tolerance = fitted(case).tidy(method="wald"), 2e-4 if case["kind"] == "gnls" else 2e-5
    if "lKe" in table.index and abs(table.estimate["lKe"] - results["estimates"]["lKe"]) > 0.5:
        table = table.rename({"lKe": "lKa", "lKa": "lKe"})
    for name, se in results["se"].items():
        limits = [results["wald95_lower"][name], results["wald95_upper"][name]]
        close(table.loc[name, ["lower", "upper"]], limits, 0, 3 * tolerance * se)
        close(table.statistic[name], results["statistic"][name], tolerance, tolerance)
        if results["p"][name] > 1e-300:
            same_p(table.p[name], results["p"][name], tolerance)


@pytest.mark.parametrize("case", cases(TOPICS, "profile95"))
def test_profile_limits_are_the_default(case):
    limits = fitted(case).conf_int()
    assert limits.attrs["method"] == "profile"
    for name, expected in case["results"]["profile95"].items():
        ends = [
            side * np.inf if v is None else v
            for side, v in zip((-1, 1), expected["exact"], strict=True)
        ]
        close(limits.loc[name], ends, 0, 1e-5 * case["results"]["se"][name])


@pytest.mark.parametrize("case", cases(TOPICS, "treating_active_as_fixed"))
def test_an_estimate_on_its_bound_is_treated_as_fixed(case):
    table, expected = fitted(case).tidy(method="wald"), case["results"]["treating_active_as_fixed"]
    assert table.loc[case["results"]["active"], "se":].isna().all(axis=None)
    for name in expected["se"]:
        close(
            table.loc[name, ["lower", "upper"]],
            [expected[f"wald95_{s}"][name] for s in ("lower", "upper")],
        )


@pytest.mark.parametrize("case", cases(TOPICS, "derived"))
def test_derived_quantities(case):
    for expected in case["results"]["derived"].values():
        (found,) = fitted(case).derive(expected["expression"], method="wald").to_numpy()
        close(
            found,
            [expected["estimate"], expected["se"], *expected["ci95_t"]],
            0,
            3e-5 * expected["se"],
        )
        (profiled,) = fitted(case).derive(expected["expression"]).itertuples()
        assert profiled.lower < profiled.estimate < profiled.upper


@pytest.mark.parametrize("case", cases(TOPICS, "bands", "nls lm"))
def test_bands(case):
    expected = case["results"]["bands"]
    for interval, key in (("confidence", "conf95"), ("prediction", "pred95")):
        found = fitted(case).predict(expected["at"], interval=interval)
        columns = {"fit": "fit", "se": "se_fit", "lower": f"{key}_lower", "upper": f"{key}_upper"}
        for ours, theirs in columns.items():
            close(found[ours], expected[theirs], 1e-5, 1e-9)


@pytest.mark.parametrize("case", cases(TOPICS, "inverse"))
def test_inverse_prediction(case):
    for expected in case["results"]["inverse"]:
        for interval, key in (
            ("confidence", "mean_response"),
            ("prediction", "one_new_observation"),
        ):
            for method in ("wald", "inversion"):
                (found,) = (
                    fitted(case)
                    .inverse(expected["y"], method=method, interval=interval)
                    .itertuples()
                )
                close([found.estimate, found.se], [expected["x"], expected[key]["se"]])
                close([found.lower, found.upper], expected[key][f"{method}95"], 0, 3e-5 * found.se)


@pytest.mark.parametrize("case", cases(TOPICS, "lack_of_fit"))
def test_lack_of_fit(case):
    found = fitted(case).diagnostics().table.loc["lack_of_fit", ["statistic", "df1", "df2", "p"]]
    close(found, [case["results"]["lack_of_fit"][key] for key in ("F", "df1", "df2", "p")], 1e-6)


@pytest.mark.parametrize("case", cases(TOPICS, "diagnostics"))
def test_residuals_influence_and_leave_one_out(case):
    fit, expected = fitted(case), case["results"]["diagnostics"]
    rows, data = fit.augment(), data_of(case)
    pd.testing.assert_frame_equal(rows[data.columns], data)
    columns = {"residual": "residuals", "standardised": "studentized_internal"}
    columns |= {"studentised": "studentized_external"}
    for name in ("fitted", "leverage", "cooks_distance", *columns):
        close(rows[name], expected[columns.get(name, name)], 1e-5, 1e-6)
    normality = fit.diagnostics().table.loc["normality", ["statistic", "p"]]
    close(normality, [expected["shapiro_wilk"]["W"], expected["shapiro_wilk"]["p"]])
    held_out = fit.cross_validate()
    close(held_out.errors, expected["leave_one_out"]["errors"], 1e-5, 1e-6)
    close(held_out.press, expected["leave_one_out"]["press"], 1e-6)
    close(held_out.rmse, expected["leave_one_out"]["rmsep"], 1e-6)


@pytest.mark.parametrize("case", cases(TOPICS, "comparison"))
def test_nested_models_are_found_and_tested(case):
    for key, expected in case["results"].items():
        if key.startswith("comparison"):
            table = nl.compare(
                {"small": fitted(named(expected["reduced_case"])), "large": fitted(case)}
            )
            assert table.against.tolist() == ["", "small"]
            assert not table.note.any()
            ours = {"F": "f", "p": "p_f", "lrt_p": "p_lrt"}
            for name in set(expected) - {"reduced_case"}:
                close(table.loc["large", ours.get(name, name)], expected[name])


def _same_pairs(found, expected, factor, tolerance):
    assert len(found) == len(expected)
    for pair in expected:
        label = " - ".join(
            re.sub(f"^{factor}", "", level) for level in pair["contrast"].split(" - ")
        )
        row = found.loc[(pair["within"].partition("=")[2], label) if "within" in pair else label]
        limits = [pair[name] for name in ("estimate", "se", "tukey95_lower", "tukey95_upper")]
        close(row[["estimate", "se", "lower", "upper"]], limits, 0, 5 * tolerance * pair["se"])
        close(row["p"], pair["p_tukey"], tolerance, 1e-6)
        same_p(row["p_unadjusted"], pair["p_unadjusted"], tolerance)


@pytest.mark.parametrize("case", cases(TOPICS, "group_tests"))
def test_group_tests_and_tukey_contrasts(case):
    fit, tolerance = fitted(case), 1e-4 if case["kind"] == "gnls" else 1e-5
    table = fit.anova()
    for name, blocks in case["results"]["group_tests"].items():
        by = case["model"]["by"][name]
        terms = {"all groups" if ":" in by else by: blocks["all_equal"], **blocks.get("type3", {})}
        for term, test in terms.items():
            row = table.loc[f"{name}: {term.replace(':', '*')}"]
            close(
                [row.f, row.df, table.df["Residual"]],
                [test["F"], test["df1"], test["df2"]],
                3 * tolerance,
            )
            same_p(row.p, test["p"], tolerance)
        for key in (key for key in blocks if key.startswith("pairs")):
            factor, _, within = [*key.split("_")[1:], None, None, None][:3]
            _same_pairs(
                fit.contrasts(name, factor, within=within), blocks[key], factor or by, tolerance
            )


@pytest.mark.parametrize("case", cases(TOPICS, "goodness_of_fit"))
def test_goodness_of_fit(case):
    fit, expected = fitted(case), case["results"]["goodness_of_fit"]
    theirs = ("rmse_over_n", "modelling_efficiency", "mean_observed_minus_fitted", "concordance")
    close(
        fit.goodness()[["rmse", "efficiency", "bias", "concordance"]],
        [expected[k] for k in theirs],
        1e-4,
    )
    for of in ("observed", "fitted"):
        close(
            fit.errors_by_range([10, 20], of).rmse, list(expected[f"rmse_by_{of}"].values()), 1e-4
        )


def test_the_papers_example_in_one_call():
    case = case_named("paper", "table2")
    options = {"fixed": {"tb": 141, "yb": 0}, "by": "Crop*Input"}
    fit = nl.fit(
        "Yield ~ beta_growth_offset(DOY)", data_of(case), variance=nl.Power(by="Crop"), **options
    )
    assert fit.conf_int().attrs["method"] == "wald"
    for row in case["results"]["high_minus_low"]:
        found = fit.contrasts(row["parameter"].lower(), "Input", within="Crop").loc[row["Crop"]]
        close(
            [-found.estimate.item(), found.se.item()],
            [row["difference"], row["se"]],
            0,
            2e-4 * row["se"],
        )
        same_p(found.p.item(), row["p"], 1e-4)
    table = nl.compare(fit.update(variance=nl.Power()), fit)
    expected = case["results"]["lrt_against_one_power"]
    close(table.iloc[1][["df1", "lrt"]], [expected["df"], expected["iterated"]], 0, 4e-4)
    assert table.note.iloc[1] == "pseudo-likelihood, small sample" and table.f.isna().all()


@pytest.mark.parametrize("case", cases(TOPICS, "overall_F"))
def test_linear_models(case):
    fit, results = fitted(case), case["results"]
    table, row, test = fit.anova(), fit.glance().iloc[0], results["overall_F"]
    close(
        row[["r2", "adjusted_r2", "multiple_r"]],
        [results["r2"], results["adjusted_r2"], results["r2"] ** 0.5],
        1e-9,
    )
    close(
        [table.f.iloc[0], *table.df.iloc[:2], table.p.iloc[0]],
        [test[k] for k in ("F", "df1", "df2", "p")],
        1e-7,
    )
    close(table.ss["Regression"] + table.ss["Residual"], table.ss["Total"], 1e-10)
    if "vif" in results:
        close(fit.tidy().vif.dropna(), list(results["vif"].values()), 1e-9)


@pytest.mark.parametrize("case", cases(TOPICS, "back_transformed"))
def test_log_linearised_fits(case):
    fit, expected = fitted(case), dict(case["results"]["back_transformed"])
    multiplier = fit.derive("exp(a)").iloc[0]
    close(
        multiplier[["estimate", "lower", "upper"]],
        [expected.pop("multiplier"), *expected.pop("multiplier_ci95")],
        1e-6,
    )
    close(fit.glance().iloc[0][list(expected)], list(expected.values()), 1e-7)
    raw = nl.fit(f"{fit.formula[4:].partition(')')[0]} ~ mu", data_of(case))
    close(nl.compare(fit, raw).aic, [expected["aic_original_scale"], raw.aic], 1e-9)


def test_onofris_sums_of_squares_do_not_add_up():
    case = case_named("published", "onofri_pseudo_r2")
    table = fitted(case).anova()
    close(
        table.ss[["Regression", "Total"]],
        [case["results"][k] for k in ("ss_regression", "ss_total")],
        1e-6,
    )
    assert table.f.isna().all()


def test_the_lectures_exact_line_gives_its_multiplier():
    found = fitted(case_named("published", "lecture_log_line")).derive("exp(a)")
    close(found[["estimate", "lower", "upper"]].iloc[0], 200, 1e-6)


@pytest.mark.parametrize("case", cases("nonnormal", "deviance"))
def test_families(case):
    fit, results = fitted(case), case["results"]
    # R's grouped fit has no intercept, so its null model is a probability of one half.
    names = ["deviance", "pearson_dispersion", *["null_deviance"] * ("by" not in case["model"])]
    close(fit.glance().iloc[0][names], [results[name] for name in names])
    close(fit.augment().fitted, results["fitted"])
    close(np.sum(fit.augment().deviance_residual ** 2), results["deviance"])


@pytest.mark.parametrize("case", cases("nonnormal", "robustness_weights"))
def test_robustness_weights(case):
    close(fitted(case).augment().robustness_weight, case["results"]["robustness_weights"], 0, 1e-4)
