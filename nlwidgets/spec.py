"""Every choice that defines a fit, and no data."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Protocol

from nlwidgets.errors import InputError, as_several, checked_switch
from nlwidgets.library.model import Model
from nlwidgets.variance import BUILT_IN, Variance

FAMILIES = ("normal", "poisson", "gamma", "negative_binomial")
LOSSES = ("squares", "huber", "bisquare", "absolute")
#: The efforts of the search that the widget offers. The last is the most that a fit takes.
EFFORTS = (1, 4, 16, 64)


@dataclass(frozen=True)
class AR1:
    """Correlation rho**lag between the rows of a unit, ordered by x or by `order`.

    Times on a schedule count their gaps, in steps of the largest number that divides them all.
    Where x is on no regular schedule and no `order` is named, successive rows are one lag apart.
    """

    within: str | None = None
    order: str | None = None


@dataclass(frozen=True)
class CAR1:
    """Correlation rho**(time apart) between the rows of a unit. `time` defaults to x."""

    time: str | None = None
    within: str | None = None


@dataclass(frozen=True)
class CompoundSymmetry:
    """Correlation rho between any two rows of a unit."""

    within: str


@dataclass(frozen=True)
class Binomial:
    """The response counts successes out of `trials`; the formula is the probability.

    `trials` is a column or one number for all rows.
    """

    trials: str | int = 1


@dataclass(frozen=True)
class Random:
    """Normal random effects that add to `params`, with one draw per level of `by`."""

    params: Sequence[str]
    by: str
    correlated: bool = False

    def __post_init__(self) -> None:
        given = self.params
        names = as_several(given)
        if not all(isinstance(name, str) for name in names):
            raise InputError(f'`nl.Random` takes parameters, such as ["ymax"], not {given!r:.40}.')
        object.__setattr__(self, "params", tuple(dict.fromkeys(names)))
        correlated = self.correlated is not None and checked_switch("correlated", self.correlated)
        object.__setattr__(self, "correlated", correlated)


Correlation = AR1 | CAR1 | CompoundSymmetry


class Callee(Protocol):
    """What a formula may call: a `Model`, or a `MeanFunction` of the engine."""

    @property
    def name(self) -> str: ...


@dataclass(frozen=True)
class FitSpec:
    """The arguments of `nl.fit`, with the same names and defaults."""

    formula: str
    _: KW_ONLY
    #: The column that rate equations are along.
    x: str | None = None
    start: Mapping[str, float] = field(default_factory=dict)
    fixed: Mapping[str, float | None] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)
    #: Index labels. Every row that has one of them is left out.
    exclude: Sequence[Hashable] = ()
    #: Row positions, for an index whose labels do not tell rows apart.
    exclude_rows: Sequence[int] = ()
    #: A column, or an expression of columns such as "1/conc".
    weights: str | None = None
    #: Likewise. One SD for all rows is the text of that number.
    sd: str | None = None
    known_sd: bool = False
    #: The SDs of the predictor, given as `sd` is.
    sd_x: str | None = None
    #: What `ND` and `BLQ` in the response lie below: a column, or the text of one number.
    detection_limit: str | None = None
    by: str | Mapping[str, str] | None = None
    variance: Variance | None = None
    correlation: Correlation | None = None
    family: str | Binomial = "normal"
    #: Rescale a count family's standard errors by the Pearson dispersion.
    quasi: bool = False
    loss: str = "squares"
    random: Random | None = None
    search: bool = True
    #: Keep the optimum that `start` leads to if it is sound, as the widget does.
    keep_start: bool = False
    #: Of the search's random draws.
    seed: int = 0
    #: How many times longer than usual the search may go on.
    effort: int = 1
    #: The date that counts as day 0.
    origin: Any = None
    #: The column that orders the rows for the independence checks, if not x.
    order: str | None = None
    #: The user's own models that the formula calls.
    models: Sequence[Callee] = ()
    #: What tables and legends call the fit.
    name: str | None = None

    @property
    def varying(self) -> tuple[str, ...]:
        """The parameters that are named as differing between groups or units."""
        by = self.by if isinstance(self.by, Mapping) else ()
        return (*by, *(self.random.params if self.random else ()))

    @property
    def has_groups(self) -> bool:
        """Whether the curve differs between groups or units."""
        return bool(self.by or self.random)

    @property
    def unit(self) -> str | None:
        """What parts the rows into units, for random effects or a correlation."""
        return self.random.by if self.random else getattr(self.correlation, "within", None)

    @property
    def without_structure(self) -> "FitSpec":
        """With no groups, and errors that are independent and of one variance."""
        return replace(self, by=None, correlation=None, variance=None, random=None)

    @property
    def own_code(self) -> list[str]:
        """The names of the parts that the user wrote as Python classes, which cannot be stored."""
        names = [model.name for model in self.models if not isinstance(model, Model)]
        kind = type(self.variance)
        return names + [kind.__name__] * (self.variance is not None and kind not in BUILT_IN)
