"""Local regression, as in Cleveland and Devlin (1988) and R's `loess(surface = "direct")`."""

from nlwidgets.smoothing.smoother import EXACT_ROWS, Smoother, smooth
from nlwidgets.smoothing.spans import CRITERIA, best_span, span_criteria

__all__ = ["CRITERIA", "EXACT_ROWS", "Smoother", "best_span", "smooth", "span_criteria"]
