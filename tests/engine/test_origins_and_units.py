"""Where a curve can absorb a shift or a scale, nothing depends on it. The data are simulated."""

import numpy as np
import pytest

import nlwidgets as nl
from tests.library.scenes import CURVES


def fitted(model, x, y):
    return nl.fit(f"y ~ {model.name}(x)", {"x": x, "y": y})


def drawing(model, x, curve):
    """The parameters with which the model draws this very curve, or None if it cannot."""
    try:
        fit = fitted(model, x, curve)
    except nl.InputError:
        return None
    return fit.params if fit.rss < 1e-14 * np.sum(curve**2) else None


def absorbs_origin(model, x, curve):
    """By parameters that grow like a power of it. An exponential's would leave the doubles."""
    near = drawing(model, x + 3 * np.ptp(x), curve)
    far = None if near is None else drawing(model, x + 6 * np.ptp(x), curve)
    return far is not None and np.abs(np.log10(np.abs(far / near))).max() < 1


# A constant is a place or a size in the usual units, and would have to change with them.
@pytest.mark.parametrize(
    "name", [name for name, m in CURVES.items() if m.parameters and not m.constants]
)
def test_the_fit_its_errors_and_its_flags_are_the_same(name, rng):
    model = nl.models[name]
    low, high = model.x_range
    x = np.geomspace(low, high, 30) if 0 < 200 * low < high else np.linspace(low, high, 30)
    y = model(x, **model.example_values)
    y = y + rng.normal(0, sd := 0.01 * np.ptp(y), 30)
    plain = fitted(model, x, y)
    curve = plain.predict({"x": x}, interval="confidence")
    heights = plain.solution.fitted

    tiny_or_vast = (-1) ** len(name)
    x_unit = 1 if drawing(model, 3 * x, heights) is None else 1e9**tiny_or_vast
    y_unit = 1 if drawing(model, x, 30 * heights) is None else 1e-12**tiny_or_vast
    x_origin = 1000 * np.ptp(x) * absorbs_origin(model, x, heights)
    # Respiration is subtracted, and cannot be negative.
    way = -1 if "rd" in model.parameters else 1
    y_origin = way * 1e8 * sd * (drawing(model, x, heights + way * 9 * np.ptp(y)) is not None)
    moved_x = (x + x_origin) * x_unit
    moved = fitted(model, moved_x, (y + y_origin) * y_unit)

    assert moved.rss / y_unit**2 == pytest.approx(plain.rss, rel=1e-3)
    assert [flag.code for flag in moved.flags] == [flag.code for flag in plain.flags]
    band = moved.predict({"x": moved_x}, interval="confidence")
    for edge in ("lower", "upper"):
        found = band[edge].to_numpy() / y_unit - y_origin
        assert found == pytest.approx(curve[edge].to_numpy(), abs=0.03 * sd, nan_ok=True)


@pytest.mark.parametrize("name", ["linear_plateau", "bilinear", "trilinear"])
def test_a_break_on_unix_time_has_the_same_interval(name, rng):
    model = nl.models[name]
    x = np.linspace(*model.x_range, 40)
    y = model(x, **model.example_values)
    y, seconds = y + rng.normal(0, 0.02 * np.ptp(y), 40), (x - x[0]) * 3600 / np.ptp(x)
    plain, moved = (fitted(model, seconds + origin, y) for origin in (0, 1.7e9))
    breaks = sorted(plain.curve.places("x"))
    limits = [fit.conf_int().loc[breaks].to_numpy(dtype=float) for fit in (plain, moved)]
    assert moved.rss == pytest.approx(plain.rss, rel=1e-6)
    assert limits[1] - 1.7e9 == pytest.approx(limits[0], abs=2)


def test_a_dozen_plateaus_on_spreadsheet_dates_are_those_on_days(rng):
    g, days = np.divmod(np.arange(12 * 42), 42)
    y = 12 - 10 * (1 - np.minimum(days / (20 + g), 1)) ** 2 + rng.normal(0, 0.3, len(g))
    plain, moved = (
        nl.fit("y ~ quadratic_plateau(x)", {"x": days + origin, "y": y, "g": g}, by="g")
        for origin in (0, 45_000)
    )
    assert (moved.rss, moved.flags) == (pytest.approx(plain.rss, rel=1e-5), ())
    errors = [fit.se.filter(like="xs").tolist() for fit in (plain, moved)]
    assert errors[1] == pytest.approx(errors[0], rel=0.01)


def test_a_chirp_is_found_on_calendar_years(rng):
    x = np.linspace(0, 10, 200)
    y, formula = np.sin(3 * x + 0.4 * x**2) + rng.normal(0, 0.1, 200), "y ~ a*sin(w*x + c*x**2 + p)"
    plain, moved = (nl.fit(formula, {"x": x + origin, "y": y}) for origin in (0, 2000))
    assert moved.rss == pytest.approx(plain.rss, rel=1e-5)
    assert abs(moved.params["c"]) == pytest.approx(0.4, abs=0.005)


def test_a_best_fit_that_doubles_cannot_hold_is_never_passed_over_in_silence(rng):
    x = np.linspace(0, 10, 40)
    y = 5 / (1 + np.exp(5 - x)) + rng.normal(0, 0.05, 40)
    fit = nl.fit("y ~ logistic_population(x)", {"x": x + 4e6, "y": y})
    assert any("far from zero" in flag.message for flag in fit.flags)
