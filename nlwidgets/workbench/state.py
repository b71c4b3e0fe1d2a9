"""Everything the user has chosen, as immutable values that hold no data and no results."""

from array import array
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from nlwidgets.inference.potency import PERCENTS

VarianceKind = Literal["constant", "power", "exponential", "const_power", "per_group", "pooled"]
CorrelationKind = Literal["independent", "ar1", "car1", "compound"]
Family = Literal["normal", "binomial", "poisson", "negative_binomial", "gamma"]
Loss = Literal["squares", "huber", "bisquare", "absolute"]
Weighting = Literal["weights", "sd", "known_sd"]
#: How a parameter follows the one or two grouping columns.
Sharing = Literal["crossed", "additive", "first", "second", "shared"]
Interval = tuple[float, float]


@dataclass(frozen=True)
class Errors:
    """How the observations scatter about the curve. Fields that name a column may be empty."""

    family: Family = "normal"
    #: A column, or else `trial_count` for every row.
    trials: str | None = None
    trial_count: int = 1
    quasi: bool = False
    loss: Loss = "squares"
    #: A column or an expression of columns, read as `weighting` says.
    weights: str | None = None
    weighting: Weighting = "weights"
    #: Given as `weights` is.
    sd_x: str | None = None
    variance: VarianceKind = "constant"
    variance_of: str | None = None
    variance_by: str | None = None
    #: Of a power variance, if it is not estimated.
    power: float | None = None
    correlation: CorrelationKind = "independent"
    within: str | None = None
    time: str | None = None
    random: tuple[str, ...] = ()
    unit: str | None = None
    correlated: bool = False

    def keeping_effects(self, wanted: Callable[[str], bool]) -> "Errors":
        return replace(self, random=tuple(filter(wanted, self.random)))

    def with_effects_renamed(self, names: Mapping[str, str]) -> "Errors":
        """An effect whose parameter has no new name is dropped."""
        return replace(self, random=tuple(names[old] for old in self.random if old in names))


@dataclass(frozen=True)
class Candidate:
    """One model with all of its settings."""

    #: A library name, or a right-hand side in `x` whose other columns are in backticks. Lines with
    #: a `~` are further responses.
    model: str
    #: The user's own models that `model` calls, each as JSON text.
    own_models: tuple[str, ...] = ()
    #: What the user set, by names such as "k" or "ymax[treated]". The rest is guessed.
    start: Mapping[str, float] = field(default_factory=dict)
    fixed: Mapping[str, float | None] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)
    groups: tuple[str, ...] = ()
    #: For the parameters that do not have a value per combination of the groups.
    sharing: Mapping[str, Sharing] = field(default_factory=dict)
    errors: Errors = Errors()
    search: bool = True
    seed: int = 0
    effort: int = 1
    #: Given when it is first fitted, and unique among the candidates.
    name: str = ""

    @property
    def named(self) -> tuple[str, ...]:
        """Every parameter or coefficient that a setting names."""
        return (*self.start, *self.fixed, *self.bounds, *self.sharing, *self.errors.random)

    @property
    def settings(self) -> "Candidate":
        """What decides the answer, apart from where the solver sets out."""
        return replace(self, start={}, name="")

    @property
    def hypothesis(self) -> "Candidate":
        """Equal for versions of one model, which differ only in how their optimum is sought."""
        errors = replace(
            self.errors,
            weighting=self.errors.weighting if self.errors.weights else "weights",
            unit=self.errors.unit if self.errors.random else None,
        )
        return replace(self.settings, errors=errors, search=True, seed=0, effort=1)

    def fits_like(self, other: "Candidate") -> bool:
        """Whether a fit of this one still stands for the other."""
        mine, theirs = ((one.hypothesis, one.search, one.seed, one.effort) for one in (self, other))
        return mine == theirs


@dataclass(frozen=True)
class View:
    """How the chart is drawn, and the level of every interval."""

    log_x: bool = False
    log_y: bool = False
    smoother: bool = False
    span: float = 0.75
    band: Literal["confidence", "prediction", "none"] = "confidence"
    rivals: bool = False
    #: Draw the means of replicates, with these bars.
    bars: Literal["sd", "se"] | None = None
    #: Draw the hand-set curve's residuals as squares.
    squares: bool = False
    #: Whether several responses have a panel each. None leaves that to their scales.
    panels: bool | None = None
    #: Draw the states of rate equations that are not measured.
    states: bool = False
    #: The zoomed ranges, in the data's units.
    x_range: Interval | None = None
    y_range: Interval | None = None
    #: For each response, the heights that the chart was to show before a drag, and the start that
    #: the drag led to. They hold for as long as that start does.
    framed: tuple[tuple[float, ...], ...] = ()
    framed_start: Mapping[str, float] = field(default_factory=dict)
    #: The group that the handles move; None for all of them.
    group: str | None = None
    #: Values of the predictors other than x. The default is the median.
    held: Mapping[str, float] = field(default_factory=dict)
    level: float = 0.95
    #: Whether the small curves of a plate have one y axis.
    share_y: bool = True


@dataclass(frozen=True)
class Unknowns:
    """How the rows with a response and no x are read from the curve."""

    read: bool = True
    #: Columns. None stands for one with a usual name, and "" for none.
    sample: str | None = None
    dilution: str | None = None


@dataclass(frozen=True)
class Figure:
    """What a figure in print has beyond the `View`."""

    #: By the axis's own name, so that a title stays with its column.
    titles: Mapping[str, str] = field(default_factory=dict)
    title: str = ""
    size: Literal["column", "page"] | None = None
    legend: bool = True
    residuals: bool = False
    estimates: bool = False


@dataclass(frozen=True)
class Potency:
    """What is asked of a dose-response curve."""

    percents: tuple[float, ...] = PERCENTS
    #: The molar unit of each column of doses, if the user chose one. "" is any other unit.
    units: Mapping[str, str] = field(default_factory=dict)
    #: The group that the others are compared with, if not the first.
    reference: str | None = None


@dataclass(frozen=True)
class Opened:
    """The one group of a plate whose rows a state speaks of."""

    group: str
    #: The excluded rows of the other groups, by their positions in the whole table.
    elsewhere: tuple[int, ...] = ()


@dataclass(frozen=True)
class State:
    x: str
    y: str
    #: The model in hand, which the handles move.
    draft: Candidate
    #: The models that have been fitted. All of them follow the rows below.
    candidates: tuple[Candidate, ...] = ()
    selected: str | None = None
    #: Row positions.
    excluded: tuple[int, ...] = ()
    #: The date that counts as day 0, if not the earliest.
    origin: str | None = None
    order: str | None = None
    #: What `ND` in the response lies below: a column, or the text of one number.
    detection_limit: str | None = None
    view: View = View()
    #: The columns of a wide table that are stacked to make y, each with the name of its series.
    y_columns: tuple[tuple[str, str], ...] = ()
    unknowns: Unknowns = Unknowns()
    potency: Potency = Potency()
    figure: Figure = Figure()
    #: The columns whose groups are fitted apart, as by `nl.fit_each`. See `plate_rows.py`.
    each: tuple[str, ...] = ()
    opened: Opened | None = None

    @property
    def chosen(self) -> Candidate | None:
        """The selected candidate."""
        return next((c for c in self.candidates if c.name == self.selected), None)

    @property
    def is_overview(self) -> bool:
        """Whether the small curves of a plate take the chart's place."""
        return bool(self.each) and self.opened is None

    @property
    def charted(self) -> tuple[Candidate, ...]:
        """The candidates that have one fit each. Those of an overview have one for every group."""
        return () if self.is_overview else self.candidates

    @cached_property
    def rows_key(self) -> tuple[Hashable, ...]:
        """Equal for states that read the same rows in the same way, and quick to hash."""
        excluded = array("q", self.excluded).tobytes()
        return self.x, self.y, self.origin, self.order, self.detection_limit, excluded

    def key(self, candidate: Candidate) -> Hashable:
        """All that a candidate's fit depends on."""
        return self.rows_key, repr(replace(candidate, name=""))

    def with_draft(self, **changes: Any) -> "State":
        return replace(self, draft=replace(self.draft, **changes))

    def with_view(self, **changes: Any) -> "State":
        return replace(self, view=replace(self.view, **changes))


#: Which curves of a plate are listed.
Kept = Literal["all", "doubtful", "flat", "sound", "edited"]
Tab = Literal[
    "models",
    "groups",
    "start",
    "summary",
    "residuals",
    "compare",
    "predict",
    "potency",
    "unknowns",
    "peaks",
    "figure",
    "code",
]


@dataclass(frozen=True)
class Desk:
    """What is open or half typed. It changes no result, so it is neither saved nor undone."""

    tab: Tab | None = None
    search: str = ""
    family: str = ""
    shape: str = ""
    #: The text in the formula box, while it differs from the model.
    formula: str | None = None
    suggest: bool = False
    sketching: bool = False
    choosing_y: bool = False
    #: The parameter whose bounds are showing.
    bounds: str | None = None
    #: The parameter that is about to be tied.
    tie: str | None = None
    #: The selected peak, by its place in the model; and the choices for peaks that are to come.
    peak: int | None = None
    peak_shape: str = "gaussian"
    peak_baseline: str = "linear"
    peak_count: str = ""
    map_x: str | None = None
    map_y: str | None = None
    contrast: str | None = None
    contrast_factor: str | None = None
    contrast_within: bool = False
    #: The group that the others are compared with; None for all pairs.
    contrast_reference: str | None = None
    contrast_kind: Literal["difference", "ratio"] = "difference"
    at_x: str = ""
    at_y: str = ""
    #: The one among several that `at_y` is of.
    response: str = ""
    quantity: str = ""
    rival_quantity: str = ""
    bootstrap: bool = False
    #: Whether the unknowns are listed well by well.
    wells: bool = False
    plate_kept: Kept = "all"
    plate_order: str = ""
    plate_reversed: bool = False
    plate_search: str = ""
    plate_compact: bool = False
    target: Literal["nlwidgets", "scipy", "r", "widget"] = "nlwidgets"
    embed_data: bool = False
