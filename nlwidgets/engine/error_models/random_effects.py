"""Normal random effects on the curve's parameters, with or without a variance function.

y = f(x; beta + b) + error, with one b for each unit (Pinheiro and Bates 2000, chapter 7).
"""

from functools import cached_property
from itertools import combinations

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.generalised import Generalised
from nlwidgets.engine.error_models.interface import Fitted
from nlwidgets.engine.error_models.variance_functions import VarianceStructure
from nlwidgets.spec import Random


class Mixed(Generalised):
    is_reweighted = False

    def __init__(self, random: Random, spread: VarianceStructure | None) -> None:
        super().__init__(spread, None)
        self.effect_names, self.has_correlated_effects = tuple(random.params), random.correlated
        self.estimator = "maximum likelihood (Lindstrom-Bates approximation)"
        self.maximises_likelihood = self.is_reestimated_in_profiles = False

    @cached_property
    def entries(self) -> tuple[Array, ...]:
        """The rows and columns of L that are estimated."""
        q = len(self.effect_names)
        return np.nonzero(np.tri(q) if self.has_correlated_effects else np.eye(q))

    @property
    def n_parameters(self) -> int:
        return super().n_parameters + len(self.entries[0])

    def reported(self, fit: Fitted) -> dict[str, float]:
        factor, names = fit.effects.factor, self.effect_names
        sd = np.linalg.norm(factor, axis=1)
        values = super().reported(fit) | {
            f"sd[{name}]": sd[k] * fit.sigma for k, name in enumerate(names)
        }
        for i, j in combinations(range(len(names)), 2) if self.has_correlated_effects else ():
            values[f"corr[{names[i]},{names[j]}]"] = (
                factor[i] @ factor[j] / (sd[i] * sd[j] or np.nan)
            )
        return values

    def contrast_df(self, fit: Fitted, residual_df: int) -> int:
        """Within units, as nlme counts them."""
        return max(residual_df - len(fit.effects.values) + 1, 1)

    def rss(self, fit: Fitted) -> float:
        return float(np.sum(fit.weighted_residuals**2))

    def sigma(self, fit: Fitted) -> float:
        return fit.effects.sigma

    def dispersion(self, fit: Fitted) -> float:
        return fit.sigma**2 * fit.n / (fit.n - fit.n_coefficients)

    def loglik(self, fit: Fitted) -> float:
        return fit.effects.loglik
