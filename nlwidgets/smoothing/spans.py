"""Choosing the span. Each criterion estimates the prediction error of the fit without robustness.

With leverages h and their sum t: `cv` is the mean of (r / (1 - h))^2, `gcv` is
(RSS / n) / (1 - t / n)^2, and `aicc` is log(RSS / n) + 1 + 2 (t + 1) / (n - t - 2), after Hurvich,
Simonoff and Tsai (1998).
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nlwidgets.progress import track
from nlwidgets.smoothing.smoother import Smoother, fewest_neighbours

CRITERIA = ("cv", "gcv", "aicc")

_CANDIDATES = 24
_SMALLEST_SPAN = {1: 0.002, 2: 0.02, 3: 0.1, 4: 0.2}


def _scores(smoother: Smoother) -> dict[str, float]:
    n, trace = smoother.n, smoother.trace_hat
    residuals, kept = smoother.y - smoother.plain.values, 1 - smoother.plain.leverages
    rss = float(residuals @ residuals)
    penalty = 2 * (trace + 1) / (n - trace - 2) if n - trace > 2 else np.inf
    return {
        "span": smoother.span,
        "trace_hat": trace,
        "rss": rss,
        "cv": float(np.mean((residuals / kept) ** 2)) if kept.min() > 1e-8 else np.inf,
        "gcv": rss / n / (1 - trace / n) ** 2 if n - trace > 1e-8 else np.inf,
        "aicc": np.log(max(rss / n, 1e-300)) + 1 + penalty,
    }


def _candidates(like: Smoother) -> list[float]:
    fewest = fewest_neighbours(len(like.x), like.degree)
    smallest = max(fewest, _SMALLEST_SPAN[len(like.x)] * like.n)
    counts = np.unique(np.geomspace(smallest, like.n, _CANDIDATES).round())
    return (counts / like.n).tolist()


def span_criteria(like: Smoother, spans: ArrayLike | None = None) -> pd.DataFrame:
    """A row for each span, on the data of `like`. By default spans run from the smallest to 1."""
    tried = _candidates(like) if spans is None else np.asarray(spans, dtype=object).ravel().tolist()
    return pd.DataFrame(
        _scores(Smoother(like.x, like.y, span, like.degree, normalize=like.normalize))
        for span in track(tried, "Trying spans")
    )


def best_span(criteria: pd.DataFrame, criterion: str) -> float:
    """Of equally good spans, the widest."""
    return float(criteria.sort_values([criterion, "span"], ascending=[True, False]).span.iloc[0])
