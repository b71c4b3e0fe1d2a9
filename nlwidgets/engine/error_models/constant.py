"""Independent normal errors whose variance is sigma**2 / weight (Bates and Watts 1988, 2.1)."""

from nlwidgets.engine.error_models.interface import ErrorModel


class Constant(ErrorModel):
    is_least_squares = True

    def __init__(self, is_weighted: bool = False, known_sd: bool = False) -> None:
        self.estimator = "weighted least squares" if is_weighted else "least squares"
        self.scale_is_known = known_sd
        self.usual_bootstrap = "parametric" if known_sd else "residual"
