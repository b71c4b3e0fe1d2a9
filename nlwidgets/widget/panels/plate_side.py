"""Beside a plate: what is fixed or bounded in every curve, and how the estimates are spread."""

import numpy as np

from nlwidgets.digits import readable
from nlwidgets.widget.markup import Html, checkbox, edit, join, tag
from nlwidgets.widget.panels.parameters import ParameterRows
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.numbers import shown


class _PlateRows(ParameterRows):
    """A start belongs to one curve, so it is set where that curve is open."""

    def _sound(self, parameter: str) -> list[float]:
        """The least, the median and the greatest estimate, among the fits with no flag."""
        plate = self.bench.results.plate
        if not (plate and plate.shown and parameter in plate.shown.fits.outcomes.params):
            return []
        fits = plate.shown.fits
        values = fits.outcomes.params[parameter][fits.readings.is_sound]
        return np.quantile(values, [0, 0.5, 1]).tolist() if len(values) else []

    def start(self, name: str) -> Html | None:
        return super().start(name) if name in self.fields.held else None

    def fix(self, name: str) -> Html:
        sound = self._sound(name)
        at = {"at": float(readable(sound[1], 3, plain=True))} if sound else {}
        is_held, sends = name in self.fields.held, edit("fix", name=name, **at)
        return checkbox("fix", is_held, sends, aria_label=f"Fix {name}")

    def estimates(self, parameter: str) -> Html | None:
        if parameter in self.fields.held or not (sound := self._sound(parameter)):
            return None
        low, median, high = (shown(value, self.fields.origin(parameter)) for value in sound)
        return tag("div.estimate", tag("b", median), tag("span.soft", f"{low} to {high}"))


def plate_side(bench: Workbench) -> Html:
    rows, view, plate = _PlateRows(bench), bench.state.view, bench.results.plate
    switches = {"log_x": "log x", "log_y": "log y", "share_y": "one y axis for all"}
    return join(
        tag("div.spread.soft.heading", tag("span"), "median and range of the sound fits"),
        tag(f"div.parameters{'.stale' * bool(plate and plate.is_stale)}", rows.every()),
        tag(
            "div.line.options.soft",
            (
                checkbox(label, getattr(view, name), edit("set_view", field=name))
                for name, label in switches.items()
            ),
        ),
    )
