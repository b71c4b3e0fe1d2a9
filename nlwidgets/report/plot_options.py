"""The choices of a figure of a fit, checked. `Fit.plot` says what each means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.colors import is_color_like
from matplotlib.mathtext import MathTextParser

from nlwidgets.errors import InputError, as_several, checked_choice
from nlwidgets.inference.analysis import Analysis
from nlwidgets.inference.arguments import checked_level
from nlwidgets.inference.prediction.bands import INTERVALS
from nlwidgets.report.canvas import Own
from nlwidgets.report.files import measuring


def own_label(option: str, words: Any) -> Own | None:
    """Mathematics that cannot be set is refused now, and not when the figure is saved."""
    if words is None:
        return None
    if not isinstance(words, str):
        raise InputError(f"`{option}` must be text, not a {type(words).__name__}.")
    for line in (
        words.split("\n") if rcParams["text.parse_math"] and not rcParams["text.usetex"] else ()
    ):
        dollars = line.count("$") - line.count(r"\$")
        try:
            if dollars and dollars % 2 == 0:
                with measuring():
                    MathTextParser("path").parse(line)
        except (ValueError, RecursionError):
            raise InputError(
                f"The mathematics between the dollar signs in “{line:.60}” cannot be set. Correct "
                r"it, or write \$ for a dollar sign."
            ) from None
    return Own(words)


def _colours(given: Any) -> tuple[Any, ...]:
    colours = () if given is None else (given,) if is_color_like(given) else as_several(given)
    if not all(map(is_color_like, colours)):
        raise InputError(
            f"`color` takes a colour of matplotlib's or a list of them, not {given!r:.40}."
        )
    return colours


@dataclass(frozen=True)
class PlotOptions:
    interval: str | None = "confidence"
    level: float = 0.95
    x: Any = None
    panels: Any = None
    log_x: bool | None = None
    log_y: bool = False
    ax: Any = None
    response: Any = None
    xlabel: str | None = None
    ylabel: Any = None
    title: str | None = None
    xlim: Any = None
    ylim: Any = None
    size: Any = None
    bars: Any = None
    residuals: bool = False
    components: bool = False
    estimates: Any = False
    unknowns: Any = False
    rivals: Sequence[Analysis] = ()
    smoother: Any = None
    states: bool = False
    at: Mapping[str, Any] | None = None
    legend: bool | str = True
    label: str | None = None
    color: Any = None
    adjust: bool = True

    def checked(self) -> "PlotOptions":
        for name, allowed in (("interval", INTERVALS), ("bars", ("sd", "se"))):
            if getattr(self, name) is not None:
                checked_choice(name, getattr(self, name), allowed)
        if isinstance(self.legend, str):
            checked_choice("legend", self.legend, ("inside", "below"), ", True or False")
        if self.ax is not None and self.legend == "below":
            raise InputError("With `ax`, the figure is yours: place its legend yourself.")
        if not isinstance(self.at, Mapping | None):
            raise InputError('`at` gives the other predictors, as in at={"temperature": 20}.')
        span = self.smoother
        if isinstance(span, bool | np.bool_):
            span = 0.75 if span else None
        if span is not None and not (isinstance(span, int | float) and 0 < span < np.inf):
            raise InputError("`smoother` is True, or a span such as 0.5.")
        texts: dict[str, Any] = {
            name: own_label(name, getattr(self, name)) for name in ("xlabel", "title", "label")
        }
        ylabels = self.ylabel if isinstance(self.ylabel, list | tuple) else [self.ylabel]
        return replace(
            self,
            level=checked_level(self.level),
            color=_colours(self.color),
            smoother=span,
            ylabel=tuple(own_label("ylabel", one) for one in ylabels),
            **texts,
        )
