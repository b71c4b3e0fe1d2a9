"""Fits with many poor optima, none of which is given a start. All but Theoph are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares

import nlwidgets as nl
from benchmarks.hard_problems import KINDS
from benchmarks.reliability import hard_recovery
from nlwidgets.engine.mean.interface import MeanFunction


def simulate(curve, x, truth, sd, seed):
    """A table from `curve(x, *truth)` plus noise, and the RSS that scipy reaches from the truth."""
    y = curve(x, *truth) + np.random.default_rng(seed).normal(0, sd, len(x))
    return pd.DataFrame({"x": x, "y": y}), rss_from(curve, x, y, truth)


def rss_from(curve, x, y, start):
    found = least_squares(lambda p: curve(x, *p) - y, start, x_scale="jac", xtol=1e-14, ftol=1e-14)
    return 2 * found.cost


def scan_breaks(column, x, y):
    """The RSS of a line in `column(x, break)` at each break of a fine grid: (breaks, rss)."""
    breaks = np.union1d(x, np.linspace(x.min(), x.max(), 4001))[1:-1]
    z = column(x[None, :], breaks[:, None])
    z = z - z.mean(axis=1, keepdims=True)
    centred = y - y.mean()
    return breaks, centred @ centred - (z @ centred) ** 2 / (z * z).sum(axis=1)


def assert_reaches(fit, best, rel=1e-4):
    codes = [flag.code for flag in fit.flags]
    assert fit.rss <= best * (1 + rel), f"RSS {fit.rss:.7g} for {best:.7g}, flags {codes}"


def gaussians(x, *peaks):
    """The sum of Gaussians given as height, centre, SD, height, centre, SD, ..."""
    return sum(h * np.exp(-0.5 * ((x - c) / s) ** 2) for h, c, s in np.reshape(peaks, (-1, 3)))


def typed_gaussians(n):
    return " + ".join(f"h{i}*exp(-0.5*((x - c{i})/s{i})**2)" for i in range(1, n + 1))


def sloping_spectrum(x, a, b, *peaks):
    return a + b * x + gaussians(x, *peaks)


# Waves whose frequency changes


def test_linear_chirp_reaches_the_best_fit():
    """A chirp from 1 to 4.6 Hz, sampled at 40 Hz. scipy from the truth reaches RSS 16.06."""

    def chirp(t, a, f0, c, p):
        return a * np.sin(2 * np.pi * (f0 * t + c * t**2) + p)

    data, best = simulate(chirp, np.linspace(0, 10, 400), [2, 0.97, 0.18, 1.48], 0.2, 3)
    assert_reaches(nl.fit("y ~ a*sin(2*pi*(f0*x + c*x**2) + p)", data), best)


def test_logarithmic_sweep_reaches_the_best_fit():
    """A sweep from 0.8 to 3.4 Hz, sampled at 40 Hz. scipy from the truth reaches RSS 9.012."""

    def sweep(t, a, f0, k, p):
        return a * np.sin(2 * np.pi * f0 * (k**t - 1) / np.log(k) + p)

    data, best = simulate(sweep, np.linspace(0, 10, 400), [1.5, 0.77, 1.16, 0.4], 0.15, 2)
    assert_reaches(nl.fit("y ~ a*sin(2*pi*f0*(k**x - 1)/log(k) + p)", data), best)


def test_double_slit_pattern_reaches_the_best_fit():
    """Fringes under a sinc-squared envelope, typed out. scipy from the truth reaches RSS 9.933."""

    def pattern(x, top, k, b, x0, bg):
        return top * np.cos(k * (x - x0)) ** 2 * np.sinc(b * (x - x0) / np.pi) ** 2 + bg

    data, best = simulate(pattern, np.linspace(-10, 10, 400), [10, 5.56, 0.71, 1.49, 0.5], 0.15, 18)
    formula = "y ~ I0*cos(k*(x - x0))**2*(sin(b*(x - x0))/(b*(x - x0)))**2 + bg"
    assert_reaches(nl.fit(formula, data), best)


# Sums of peaks


def test_six_overlapping_gaussians_reach_the_best_fit():
    """Six overlapping peaks on a flat baseline, typed out. scipy from the truth reaches RSS
    2.894."""
    peaks = [4.13, 17.36, 4.41, 4.54, 31.19, 4.73, 5.97, 45.48, 3.78]
    peaks += [6.96, 57.23, 3.23, 7.51, 68.07, 4.07, 7.34, 80.56, 4.06]
    x = np.linspace(0, 100, 300)
    data, best = simulate(lambda x, y0, *p: y0 + gaussians(x, *p), x, [1, *peaks], 0.1, 3)
    assert_reaches(nl.fit("y ~ y0 + " + typed_gaussians(6), data), best)


def test_ten_separate_gaussians_reach_the_best_fit():
    """Ten peaks that anyone can count by eye. scipy from the truth reaches RSS 3.773."""
    peaks = [5.65, 5.61, 1.48, 6.23, 14.5, 0.91, 5.3, 24.38, 1.29, 3.42, 35.97, 1.11]
    peaks += [5.7, 45.34, 0.81, 3.34, 54.56, 1.0, 3.97, 64.41, 1.07, 7.28, 75.25, 1.02]
    peaks += [5.86, 85.31, 1.46, 8.05, 95.8, 1.29]
    data, best = simulate(gaussians, np.linspace(0, 100, 400), peaks, 0.1, 0)
    assert_reaches(nl.fit("y ~ " + typed_gaussians(10), data), best)


def test_library_peaks_on_a_slope_do_not_cancel():
    """Four `gaussian` bands, all under 75 high, on a slope. scipy from the truth reaches RSS
    521.5."""
    peaks = [
        66.28,
        1187.12,
        43.31,
        71.29,
        1293.52,
        20.98,
        35.09,
        1445.22,
        30.76,
        40.27,
        1605.58,
        21.8,
    ]
    x = np.linspace(1000, 1800, 250)
    data, best = simulate(sloping_spectrum, x, [-150, 0.25, *peaks], 1.5, 117)
    assert_reaches(nl.fit("y ~ " + "gaussian(x) + " * 4 + "a + b*x", data), best)


def test_peaks_with_heights_bounded_at_zero_reach_the_best_fit():
    """Five `gaussian` bands on a slope, with heights kept positive. scipy from the truth reaches
    RSS 499.1, well inside the bounds."""
    peaks = [58.74, 1153.92, 41.48, 49.75, 1253.32, 43.43, 43.05, 1413.64, 44.92]
    peaks += [59.99, 1542.04, 22.37, 74.85, 1621.86, 30.77]
    x = np.linspace(1000, 1800, 250)
    data, best = simulate(sloping_spectrum, x, [-150, 0.25, *peaks], 1.5, 47)
    bounds = {f"ymax_{i}": (0, None) for i in range(1, 6)}
    assert_reaches(nl.fit("y ~ " + "gaussian(x) + " * 5 + "a + b*x", data, bounds=bounds), best)


# Groups


def test_mixed_model_with_groups_is_no_worse_than_without():
    """Theoph with random effects, and clearance by body size. R's nlme gives log-likelihood
    -175.45; the nested model with no `by` has -177.02."""
    data = nl.datasets.load("theoph")
    data["size"] = np.where(data.Wt > data.Wt.median(), "heavy", "light")
    formula = (
        "conc ~ Dose*exp(lKe + lKa - lCl)*(exp(-exp(lKe)*Time) - exp(-exp(lKa)*Time))"
        "/(exp(lKa) - exp(lKe))"
    )
    random = nl.Random(["lKa", "lCl"], by="Subject")
    nested = nl.fit(formula, data, random=random)
    fit = nl.fit(formula, data, random=random, by={"lCl": "size"})
    assert fit.loglik >= nested.loglik - 0.05
    assert fit.loglik >= -175.45 - 0.05


def test_mixed_model_does_not_depend_on_the_unit_of_time():
    """Twelve simulated subjects, with random absorption and volume. A change of unit only shifts
    the log rates, so the log-likelihood is -36.41 in all."""
    rng = np.random.default_rng(8)
    t = np.array([0.25, 0.5, 1, 2, 4, 6, 9, 12, 18, 24])
    subjects = []
    for i in range(12):
        ka, volume = np.exp(rng.normal(0.3, 0.5)), np.exp(rng.normal(3, 0.25))
        conc = 150 * ka / volume / (ka - 0.15) * (np.exp(-0.15 * t) - np.exp(-ka * t))
        subjects.append(pd.DataFrame({"id": i, "t": t, "conc": conc + rng.normal(0, 0.2, len(t))}))
    data = pd.concat(subjects, ignore_index=True)
    formula = "conc ~ 150*exp(a - v)/(exp(a) - exp(e))*(exp(-exp(e)*t) - exp(-exp(a)*t))"
    random = nl.Random(["a", "v"], by="id")
    units = (1, 60, 3600, 1 / 24, 1 / 168, 10, 1000)
    logliks = [
        nl.fit(formula, data.assign(t=data.t * unit), random=random).loglik for unit in units
    ]
    assert min(logliks) > -36.41 - 0.05, logliks


def test_plateau_by_group_is_as_good_as_separate_fits():
    """`linear_plateau` with every parameter by group, 400 rows in each. A scan of each group's
    break sums to RSS 3670.08, and so do separate fits."""
    rng = np.random.default_rng(20)
    x = np.linspace(0, 240, 400)
    groups = []
    for name in "ABCD":
        a, b, xs = rng.uniform(3, 6), rng.uniform(0.02, 0.06), rng.uniform(20, 220)
        y = a + b * np.minimum(x, xs) + rng.normal(0, 1.5, len(x))
        groups.append(pd.DataFrame({"site": name, "x": x, "y": y}))
    best = sum(scan_breaks(np.minimum, x, group.y.to_numpy())[1].min() for group in groups)
    fit = nl.fit("y ~ linear_plateau(x)", pd.concat(groups, ignore_index=True), by="site")
    assert_reaches(fit, best, rel=1e-5)


# Origins and units


def test_quadratic_plateau_on_date_serials_equals_that_on_days():
    """x is a spreadsheet's date, near 45,000. A scan of the break on x from 0 gives RSS 2.413 at
    day 24.79."""
    days = np.arange(0, 42.0)
    y = 12 - 10 * (1 - np.minimum(days, 24) / 24) ** 2 + np.random.default_rng(0).normal(0, 0.3, 42)
    breaks, rss = scan_breaks(lambda x, xs: np.minimum(x - xs, 0) ** 2, days, y)
    plain = nl.fit("y ~ quadratic_plateau(x)", {"x": days, "y": y})
    fit = nl.fit("y ~ quadratic_plateau(x)", {"x": days + 45_000, "y": y})
    assert_reaches(fit, rss.min())
    assert fit.params["xs"] - 45_000 == pytest.approx(breaks[rss.argmin()], abs=0.05)
    limits = fit.conf_int().loc["xs"].to_numpy(dtype=float) - 45_000
    assert limits == pytest.approx(plain.conf_int().loc["xs"].to_numpy(dtype=float), abs=0.05)


def test_typed_quadratic_on_unix_seconds_equals_that_from_zero():
    """An hour of readings against Unix time. numpy's polyfit on seconds from 0 gives RSS 0.3793 (1%
    is allowed for rounding)."""
    seconds = np.linspace(0, 3600, 50)
    hours = seconds / 3600
    y = 20 + 8 * hours - 6 * hours**2 + np.random.default_rng(1).normal(0, 0.1, 50)
    best = np.sum((np.polyval(np.polyfit(hours, y, 2), hours) - y) ** 2)
    fit = nl.fit("y ~ a + b*x + c*x**2", {"x": seconds + 1.7e9, "y": y})
    assert fit.rss == pytest.approx(best, rel=0.01)


def wave(x, y0, a, x0, period):
    return y0 + a * np.cos(2 * np.pi * (x - x0) / period)


def test_sinusoid_in_tiny_units_equals_the_unscaled():
    """Picoamperes written as amperes: y times 1e-12. scipy from the truth, unscaled, reaches RSS
    3.334."""
    data, best = simulate(wave, np.linspace(0, 30, 120), [1, 2, 1, 3.7], 0.2, 1)
    fit = nl.fit("y ~ sinusoid(x)", data.assign(y=data.y * 1e-12))
    assert_reaches(fit, best * 1e-24)
    assert not fit.flags


def test_sinusoid_on_a_large_offset_equals_that_without():
    """A 1 GHz frequency that wobbles by 0.02 Hz: y plus 1e9. The fit without the offset matches
    scipy from the truth and has no flag."""
    data, best = simulate(wave, np.linspace(0, 30, 120), [0.01, 0.02, 1, 3.7], 0.002, 1)
    plain = nl.fit("y ~ sinusoid(x)", data)
    fit = nl.fit("y ~ sinusoid(x)", data.assign(y=data.y + 1e9))
    assert_reaches(fit, best, rel=1e-3)
    assert [flag.code for flag in fit.flags] == []
    for name in ("y0", "a", "period"):
        assert fit.se[name] == pytest.approx(plain.se[name], rel=0.01)


# Terms that cancel


def test_lactin_reaches_the_best_fit():
    """Growth rates that rise with temperature and collapse near 40 C. scipy from random starts
    reaches RSS 0.01746, inside the model's limits."""

    def lactin(x, rho, tmax, delta, lam):
        return np.exp(rho * x) - np.exp(rho * tmax - (tmax - x) / delta) + lam

    x = np.repeat(np.arange(10, 41, 3.0), 2)
    y = np.append(
        [0.097, 0.083, 0.065, 0.129, 0.13, 0.148, 0.214, 0.175, 0.187, 0.197, 0.297],
        [0.235, 0.352, 0.355, 0.405, 0.438, 0.514, 0.481, 0.322, 0.347, 0.044, 0.054],
    )
    best = rss_from(lactin, x, y, [0.161557, 39.9825, 6.17897, 0.0427])
    assert_reaches(nl.fit("y ~ lactin(x)", {"x": x, "y": y}), best)


def test_a_distant_optimum_that_fits_as_well_is_flagged():
    x = np.linspace(10, 38, 12)
    y = nl.models["lactin"](x, rho=0.008, tmax=42, delta=2.5, lam=-1.08)
    data = {"x": x, "y": y + np.random.default_rng(0).normal(0, 0.02, 12)}
    fit = nl.fit("y ~ lactin(x)", data)
    (flag,) = fit.flags
    assert flag.code == "rival_optimum"
    assert "rho" in flag.params
    other = fit.update(bounds={"rho": (0.05, None) if fit.params["rho"] < 0.05 else (0, 0.05)})
    assert 0 < other.rss - fit.rss < fit.solution.critical(0.95) ** 2 * fit.sigma**2
    each = nl.fit_each("y ~ lactin(x)", data | {"g": ["a"] * 12}, "g")
    assert each.status.tolist() == ["rival_optimum"]


# Other forms and fresh draws


@pytest.mark.parametrize("kind", KINDS)
def test_fresh_draws_do_as_well_as_a_start_at_the_truth(kind, rng):
    assert [hard_recovery(KINDS[kind](rng))["found"] for _ in range(2)] == [True] * 2


FIVE_PEAKS = [5, 15, 2, 3, 32, 3, 6, 50, 2.5, 4, 58, 2, 2, 83, 3]


def test_terms_under_a_common_factor_are_found():
    def transmitted(x, top, *peaks):
        return top * np.exp(-0.2 * gaussians(x, *peaks))

    data, best = simulate(transmitted, np.linspace(0, 100, 300), [50, *FIVE_PEAKS], 0.3, 0)
    assert_reaches(nl.fit(f"y ~ top*exp(-0.2*({typed_gaussians(5)}))", data), best)


def test_terms_are_found_in_a_curve_that_has_no_formula():
    class Spectrum(MeanFunction):
        parameters = tuple(f"{name}{k}" for k in range(5) for name in "hcs")
        linear = parameters[::3]

        def evaluate(self, variables, p):
            z = [(variables["x"] - p[f"c{k}"]) / p[f"s{k}"] for k in range(5)]
            return sum(p[f"h{k}"] * np.exp(-0.5 * z[k] ** 2) for k in range(5))

    data, best = simulate(gaussians, np.linspace(0, 100, 200), FIVE_PEAKS, 0.1, 0)
    assert_reaches(nl.fit("y ~ f(x)", data, models=[Spectrum()]), best)


def test_counts_in_five_peaks_are_found(rng):
    x = np.linspace(0, 100, 300)
    data = {"x": x, "y": rng.poisson(20 + 50 * gaussians(x, *FIVE_PEAKS))}
    fit = nl.fit("y ~ y0 + " + typed_gaussians(5), data, family="poisson")
    assert fit.params.filter(like="c").tolist() == pytest.approx(FIVE_PEAKS[1::3], abs=0.4)


def test_beats_are_found_between_the_two_frequencies_that_show():
    def beats(x, w, v, p, q):
        return np.sin(w * x + p) * np.cos(v * x + q)

    data, best = simulate(beats, np.linspace(0, 100, 500), [2.1, 0.17, 1, 2], 0.1, 0)
    assert_reaches(nl.fit("y ~ sin(w*x + p)*cos(v*x + q)", data), best)


@pytest.mark.parametrize("seed", range(2))
def test_a_faint_wave_in_a_long_table_is_judged_on_more_than_a_sample(seed):
    rng, row = np.random.default_rng(seed), np.arange(2800)
    x = rng.uniform(0, 3, len(row)) + 27 * (row % 2)
    y = rng.normal(5 + 2 * np.sin(1.5 * x + 0.5), 7)
    waves = (np.c_[x**0, np.sin(w * x), np.cos(w * x)] for w in np.arange(1, 2, 0.005))
    best = min(np.linalg.lstsq(wave, y)[1][0] for wave in waves)
    assert_reaches(nl.fit("y ~ c + a*sin(w*x) + b*cos(w*x)", {"x": x, "y": y}), best, rel=0)


def test_more_than_thirty_parameters_without_groups_can_be_checked():
    peaks = [value for k in range(11) for value in (5, 5 + 9 * k, 1.5)]
    data, best = simulate(gaussians, np.linspace(0, 100, 400), peaks, 0.1, 0)
    fit = nl.fit("y ~ " + typed_gaussians(11), data)
    assert_reaches(fit, best)
    assert fit.flags == ()


# Ties


@pytest.mark.parametrize("seed", range(4))
def test_like_terms_are_numbered_in_order_or_as_the_start_says(seed):
    data, _ = simulate(gaussians, np.linspace(0, 100, 300), FIVE_PEAKS, 0.05, 0)
    fit = nl.fit("y ~ " + typed_gaussians(5), data, seed=seed)
    assert fit.params.tolist() == pytest.approx(FIVE_PEAKS, rel=0.03)
    wished = fit.update(start={"c1": 82, "c5": 16}).params
    assert wished[["c1", "c5"]].tolist() == pytest.approx([83, 15], abs=0.2)


def test_a_tie_that_also_changes_the_volume_is_settled_by_convention():
    def oral(x, ka, ke, v):
        return 150 * ka / v / (ka - ke) * (np.exp(-ke * x) - np.exp(-ka * x))

    data, _ = simulate(oral, np.geomspace(0.25, 24, 14), [1.3, 0.15, 20], 0.1, 0)
    formula = "y ~ 150/v/(1 - ke/ka)*(exp(-ke*x) - exp(-ka*x))"
    first, *others = (nl.fit(formula, data, seed=seed).params for seed in range(6))
    for other in others:
        assert other.tolist() == pytest.approx(first.tolist(), rel=1e-5)
    assert nl.fit(formula, data, start={"ka": 2}).params["v"] == pytest.approx(20, rel=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_the_flags_of_a_runaway_do_not_depend_on_the_last_bit(seed):
    x = np.linspace(0, 120, 20)
    y = 20 - np.exp(x / 45) + np.random.default_rng(seed).normal(0, 0.2, 20)
    for bits in range(3):
        (flag,) = nl.fit("y ~ log_logistic4(x)", {"x": x, "y": y * (1 + bits * 2.0**-52)}).flags
        assert (flag.code, flag.params) == ("unbounded", ("c", "e"))


@pytest.mark.parametrize("seed", [0, 5, 20, 22])
def test_starts_that_agree_on_the_envelope_of_fringes_do_not_end_the_search(seed):
    formula = "I*sinc(b*(x - x0))**2*cos(d*(x - x0))**2 + c"
    rng, x = np.random.default_rng(seed), np.linspace(-12, 12, 300)
    usual = {"I": 5, "b": 0.6, "d": 3.1, "x0": 0.7, "c": 0.1}
    truth = {name: value * rng.uniform(0.9, 1.1) for name, value in usual.items()}
    curve = nl.Model("slits", formula)(x, **truth)
    fit = nl.fit(f"y ~ {formula}", {"x": x, "y": rng.normal(curve, 0.015 * np.ptp(curve))})
    assert fit.rss <= fit.update(start=truth, search=False).rss * (1 + 1e-6)
