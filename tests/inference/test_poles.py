"""Quantities and residuals where something is divided by zero. The data are simulated."""

import numpy as np

import nlwidgets as nl


def test_a_ratio_whose_divisor_may_be_zero_has_no_limit_on_either_side():
    x = np.repeat(np.arange(0.0, 240, 40), 2)
    y = 3 + 0.02 * x + np.random.default_rng(0).normal(0, 0.5, len(x))
    fit = nl.fit("y ~ quadratic(x)", {"x": x, "y": y})
    assert fit.conf_int().lower["c"] < 0 < fit.conf_int().upper["c"]
    assert fit.derive("-b/(2*c)")[["lower", "upper"]].to_numpy().tolist() == [[-np.inf, np.inf]]
    assert np.isfinite(fit.derive("-a/b")[["lower", "upper"]]).all(axis=None)


def test_a_gamma_fit_with_no_scatter_can_be_shown():
    fit = nl.fit("y ~ b*x", {"x": [1, 2, 4, 8], "y": [2, 4, 8, 16]}, family="gamma")
    assert fit.augment().fitted.round(9).tolist() == [2, 4, 8, 16]
    assert "Diagnostics" in str(fit.diagnostics())
