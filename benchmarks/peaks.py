"""`python -m benchmarks.peaks [SEED]`: `fit_peaks` on simulated spectra, beside lmfit.

Heights are 15 to 100 times the noise, and neighbours may be as close as three quarters of their
width, where the lesser is a shoulder. A third of the spectra are of dips. The peer smooths, takes
SciPy's `find_peaks` and `peak_widths` as its start, and is told the noise and the direction.
"""

import sys
import warnings
from time import process_time

import numpy as np
import pandas as pd
from lmfit.models import GaussianModel, LinearModel
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks, peak_widths

import nlwidgets as nl
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.library.peaks import SHAPES

#: Shape, peaks, rows and draws.
SPECTRA = [
    ("gaussian", 4, 400, 20),
    ("lorentzian", 5, 500, 10),
    ("voigt", 4, 500, 10),
    ("exp_modified_gaussian", 4, 500, 10),
    ("gaussian", 30, 5000, 3),
]
NOISE = [(50, 200), (500, 300), (2000, 100)]


def spectrum(
    rng: np.random.Generator, shape: str, count: int, rows: int, gap: float = 0.75
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The data, and the true peaks."""
    own, sign = SHAPES[shape], rng.choice([1, 1, -1])
    widths = min(0.35 / max(count, 1), 0.08) * rng.uniform(0.6, 1.3, count)
    gaps = np.append(0, gap * (widths[1:] + widths[:-1]) / 2)[:count].cumsum()
    places = 0.07 + gaps + np.sort(rng.uniform(0, 0.86 - gaps.max(initial=0), count))
    along, scale = np.linspace(0, 1, rows), 10 ** rng.uniform(-1, 3)
    heights = sign * rng.uniform(15, 100, count)
    truth = pd.DataFrame(
        {"center": scale * (1 + places), "height": heights, "fwhm": scale * widths}
    )
    x, y = scale * (1 + along), 10 + 5 * along + rng.normal(size=rows)
    y += sum(evaluate(own.tree, {"x": x}, own.placed(*one)) for one in truth.to_numpy())
    return pd.DataFrame({"x": x, "y": y}), truth


def _peer(data: pd.DataFrame, sign: float) -> int:
    x, y = data.x.to_numpy(), sign * data.y.to_numpy()
    smooth = gaussian_filter1d(y, 3)
    tops, floor = find_peaks(smooth, prominence=4)[0], np.quantile(smooth, 0.1)
    sds = peak_widths(smooth, tops)[0] * (x[1] - x[0]) / 2.355
    model = LinearModel()
    start = model.make_params(intercept=floor, slope=0)
    for at, (top, sd) in enumerate(zip(tops, sds, strict=True)):
        model += (peak := GaussianModel(prefix=f"p{at}_"))
        area = (smooth[top] - floor) * sd * 2.507
        start.update(peak.make_params(center=x[top], sigma=sd, amplitude=area))
    model.fit(y, start, x=x, max_nfev=3000)
    return len(tops)


def _ours(data: pd.DataFrame, shape: str) -> tuple[pd.DataFrame, float]:
    began = process_time()
    return nl.fit_peaks(data, "x", "y", shape=shape).peaks(), process_time() - began


def beside_lmfit(rng: np.random.Generator, draws: int = 8) -> None:
    print(
        "| Ten peaks on 2,000 rows | Ours, ms | Peer, ms | Ratio | We count 10 | Peer counts 10 |"
    )
    for name, gap in (("apart", 1.5), ("overlapping", 0.75)):
        rows = []
        for _ in range(draws):
            data, truth = spectrum(rng, "gaussian", 10, 2000, gap)
            table, ours = _ours(data, "gaussian")
            began = process_time()
            count = _peer(data, np.sign(truth.height[0]))
            rows.append((ours, process_time() - began, len(table) == 10, count == 10))
        ours, peer = 1000 * np.median(rows, axis=0)[:2]
        right = " | ".join(f"{n:.0f} of {draws}" for n in np.sum(rows, axis=0)[2:])
        print(f"| {name} | {ours:.0f} | {peer:.0f} | {peer / ours:.2f}x | {right} |", flush=True)


def counts(rng: np.random.Generator) -> None:
    print("\n| Spectrum | Right count | Within 2 SE | Median time, s |")
    for shape, count, rows, draws in [*SPECTRA, *(("gaussian", 0, *one) for one in NOISE)]:
        right, near, seconds = 0, [], []
        for _ in range(draws):
            data, truth = spectrum(rng, shape, count, rows)
            table, spent = _ours(data, shape)
            seconds.append(spent)
            right += len(table) == count
            for name in truth if len(table) == count else ():
                near += list(np.abs(table[name] - truth[name].to_numpy()) < 2 * table[f"{name}_se"])
        title = f"{count} `{shape}`" if count else "noise"
        share = f"{np.mean(near):.0%}" if near else ""
        cells = f"{title}, {rows:,} rows", f"{right} of {draws}", share, f"{np.median(seconds):.2f}"
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    generator = np.random.default_rng(int(sys.argv[1]) if sys.argv[1:] else 0)
    beside_lmfit(generator)
    counts(generator)
