"""`nl.CurveFitter`: the notebook's face of the workbench."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

import ipywidgets

from nlwidgets.api.each_result import Fits
from nlwidgets.api.fitting import OPTIONS
from nlwidgets.api.options import Column, Data, ModelLike, Responses, SpecOptions, lists_options
from nlwidgets.api.result import Fit
from nlwidgets.errors import FitWarning, InputError, as_several, checked_switch
from nlwidgets.export.notebook import variable_of
from nlwidgets.files import checked_path
from nlwidgets.library.supervision import hushed
from nlwidgets.widget.markup import Html
from nlwidgets.widget.picture import Picture
from nlwidgets.widget.screen import Screen
from nlwidgets.widget.traits import CopiedSetting, Result, Setting, StartSetting
from nlwidgets.workbench import exporting, saving
from nlwidgets.workbench.bench import Notice, Workbench, notice_of
from nlwidgets.workbench.opening import first_state, own_model, plain_start
from nlwidgets.workbench.same_rows import lost_exclusions
from nlwidgets.workbench.source import Source

if TYPE_CHECKING:
    from nlwidgets.widget.exercise import ExerciseFitter


#: Keywords of the constructor that are no traits. Assigning to one would do nothing.
_ONLY_AT_OPENING = frozenset({"x", "y", "each", *OPTIONS}) - {"start", "name"}


class CurveFitter(ipywidgets.Box):
    """Drag a curve onto a dataframe, fit it, compare rivals, and export a cell.

    `x` and `y` name columns, and `y` may be several. `model` is a library name, a right-hand side
    in `x`, an `nl.Model` or a function. All three are chosen for you if left out. The other
    keywords are `nl.fit`'s. With `each`, as in `nl.fit_each`, every group gets a small curve.
    Or give only `state`, the `.state` of another widget or the path that it was saved to,
    with any Python functions that it names as `models`.
    """

    #: A copy of the table that is fitted. Assigning another keeps the settings that still apply.
    data = CopiedSetting()
    #: A library name, a right-hand side in `x`, an `nl.Model` or a function.
    model = Setting()
    #: The values that the handles show, by coefficient. Set some to move them, or {} to guess.
    start = StartSetting()
    #: Every choice, as plain JSON.
    state = CopiedSetting()
    #: The selected `Fit`, or None. With `each`, the `Fits` of all the groups.
    result = Result()
    #: The table of the candidates fitted so far, or None.
    comparison = Result()
    #: Whether a change from code has left fits to the background.
    _owes_fits = False

    @lists_options(SpecOptions)
    def __init__(
        self,
        data: Data,
        x: Column | Sequence[Column] | None = None,
        y: Responses | None = None,
        model: ModelLike | None = None,
        *,
        each: Column | Sequence[Column] | None = None,
        state: Mapping[str, Any] | str | os.PathLike[str] | None = None,
        **keywords: Unpack[SpecOptions],
    ) -> None:
        """Open on `data`, with the columns `x` and `y` and a `model`, or else on a `state`.

        `each` is the column whose groups are fitted apart, or several.
        """
        source, warning = Source(data, variable_of(data)), None
        if state is None:
            with hushed():
                first = first_state(source, x, y, model, keywords, each)
        elif keywords.keys() - {"models"} or any(one is not None for one in (x, y, model, each)):
            raise InputError(
                "`state` holds the columns, the model and the options. Give it alone, or with the "
                "functions that it names as `models`."
            )
        else:
            source.given += as_several(keywords.get("models") or ())
            first, warning = saving.load(state, source)
        super().__init__()
        self.bench = Workbench(source, first)
        self._published: dict[str, Any] = {}
        self._opened_as = source, self.bench.whole_state
        #: What this widget opened as, and last saved in each file. It may replace those.
        self._own_states: dict[object, Any] = {None: saving.to_json(first, source)}
        self._screen = Screen(self.bench, self.model_id)
        self._picture = Picture(self.bench, self.model_id)
        self.add_class("nl-fitter")
        with self.bench.changing():
            self.bench.on_change = self._draw
            self._settle(warning)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _ONLY_AT_OPENING:
            raise InputError(
                f"`{name}` cannot be assigned. Use its control in the widget, or open a new widget "
                f"with `{name}=`."
            )
        super().__setattr__(name, value)

    @staticmethod
    def from_exercise(sheet: Any, models: Any = ()) -> ExerciseFitter:
        """Open a student's sheet, or the path of a saved one. The widget then has `answer()`.

        `models` are the Python functions that a saved sheet names, if any.
        """
        from nlwidgets.widget.exercise import ExerciseFitter

        return ExerciseFitter(sheet, models)

    @property
    def panels(self) -> dict[str, Callable[[Workbench], Html]]:
        """What draws each region: "banner", "toolbar", "side", "verdict" and "tabs"."""
        return self._screen.panels

    @property
    def figure(self) -> Any:
        """The bqplot figure under the handles."""
        return self._screen.chart.figure

    def _publish(self, name: str, about: Any, compute: Callable[[], Any]) -> None:
        """Set a trait, unless what it is `about` is the very object that it was last time."""
        if name not in self._published or self._published[name] is not about:
            self._published[name] = about
            try:
                self.set_trait(name, compute())
            except Exception as error:
                self.log.exception("An observer of %s failed", name)
                text = f"Updating `{name}` raised {type(error).__name__}: {error}"
                self.bench.notice = replace(notice_of(error), text=text)

    def _draw(self) -> None:
        bench = self.bench
        state, source, current = bench.state, bench.source, bench.results.current
        if self._published.get("data") is not source.whole:
            self._published.clear()
        comparison = None
        with suppress(Exception):  # The Compare tab shows why.
            comparison = bench.results.comparison()
        self._publish("data", source.whole, lambda: source.root.table.frame.copy(deep=False))
        self._publish("model", state, lambda: state.draft.model)
        # A slow guess arrives with no change of state.
        start, last = (state, self._start()), self._published.get("start")
        self._publish(
            "start", last if last == start and last[0] is state else start, lambda: start[1]
        )
        self._publish("state", state, lambda: saving.to_json(state, source))
        self._publish("comparison", comparison, lambda: comparison)
        plate = bench.results.plate
        result = plate.fits if plate else current and current.fit
        self._publish("result", result, lambda: result)
        self._screen.draw(self._picture.follow)
        self.children = self._screen.children

    def _start(self) -> dict[str, float]:
        if self.bench.state.is_overview:
            return dict(self.bench.state.draft.start)
        with suppress(InputError):
            return dict(self.bench.source.start(self.bench.state))
        return {}

    def _settle(self, warning: str | None = None) -> None:
        """Under an open page the fits go to the background, where they can be cancelled."""
        if self.bench.jobs.is_paused:
            self.bench.fits()
        else:
            self._owes_fits = True
        if warning:
            self.bench.notice = Notice(warning, "warning")
            warnings.warn(warning, FitWarning, stacklevel=3)

    def _catch_up(self) -> None:
        """Code must see the results that have come, whether or not a page has asked for them."""
        if hasattr(self, "bench") and not self.bench.is_changing_here:
            self.bench.jobs.collect()

    def _finish_fits(self) -> None:
        if self._owes_fits and not self.bench.is_changing_here:
            with self.bench.changing():
                self._owes_fits = False
                self.bench.fits()

    def _assign_data(self, data: Any) -> None:
        before = self.bench.whole_state
        self.bench.replace_data(data)
        self._settle(lost_exclusions(before, self.bench.state))

    def _assign_model(self, model: Any) -> None:
        if isinstance(model, str):
            self.bench.edit("set_model", value=model)
        else:
            _, text, own_models = own_model(self.bench.source, model, [self.bench.state.x], {})
            self.bench.edit("set_model", value=text, own_models=own_models)

    def _assign_start(self, start: Any) -> None:
        if values := plain_start(self.bench.state, self.bench.source, start):
            self.bench.edit("set_start", values=values)
        else:
            self.bench.edit("guess")

    def _assign_state(self, given: Any) -> None:
        state, warning = saving.load(given, self.bench.source)
        self.bench.go_to(state)
        self._settle(warning)

    def fit(self) -> Fit | Fits:
        """Press Fit, wait, and return the result."""
        with self.bench.reporting():
            self.bench.edit("fit")
            if not self.bench.jobs.is_paused:
                self.bench.redraw()
            self.bench.fits()
            fit = self.bench.plate_fits() if self.bench.state.each else self.bench.chosen_fit().fit
        self._picture.update()
        return fit

    def undo(self) -> None:
        """Take back the last edit."""
        self._step(self.bench.undo)

    def redo(self) -> None:
        """Make the edit again that `undo` took back."""
        self._step(self.bench.redo)

    def _step(self, step: Callable[[], None]) -> None:
        with self.bench.changing():
            step()
            self._settle()

    def to_code(self, target: str = "nlwidgets", **keywords: Any) -> str:
        """The cell that reproduces the selected fit and its rivals; see `Fit.to_code`.

        With `target="widget"`, the cell that reopens this widget as it stands.
        """
        return exporting.cell(self.bench, target, **keywords)

    def export(self, target: str = "nlwidgets", **keywords: Any) -> None:
        """Put `to_code()` in a cell below the one that is running."""
        from IPython import get_ipython

        code, shell = self.to_code(target, **keywords), get_ipython()
        if shell is None:
            raise InputError("There is no notebook to put a cell in. Use `to_code()` for its text.")
        if not self._screen.put_below(code, target):
            shell.set_next_input(code, replace=False)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write `state` to a JSON file, for `CurveFitter(data, state=path)`.

        Running a notebook again must not cost the work in that file. So unless `overwrite` is set,
        work there that this widget never held is first copied to a file beside it. A widget in
        which nothing has been done leaves the file alone.
        """
        overwrite = checked_switch("overwrite", overwrite)
        bench, recovery = self.bench, self._screen.recovery
        value, file = saving.to_json(bench.state, bench.source), checked_path(path, "state")
        source, first = self._opened_as
        is_untouched = (
            bench.source.root is source and replace(bench.whole_state, view=first.view) == first
        )
        known = [value, *self._own_states.values(), *recovery.restored]
        at_risk = None if overwrite else saving.other_work(file, known)
        if at_risk is not None:
            kept = file if is_untouched else saving.back_up(at_risk, file)
            with bench.changing():
                recovery.suggest_file(at_risk, kept.name)
            outcome = "was left as it is" if is_untouched else f"was first copied to `{kept.name}`"
            warnings.warn(
                f"`{file.name}` holds work that this widget does not, so it {outcome}. Open it "
                "with `state=`, or replace it for good with `overwrite=True`.",
                FitWarning,
                stacklevel=2,
            )
        if at_risk is None or not is_untouched:
            saving.save(value, file)
            self._own_states[file.resolve()] = value

    def close(self) -> None:
        """Stop any work, and free this widget and all that it made."""
        if self.comm is not None and hasattr(self, "_picture"):
            self.bench.close()
            self._screen.close()
            self.layout.close()
            super().close()

    def __repr__(self) -> str:
        state = self.bench.state
        return f"CurveFitter(x={state.x!r}, y={state.y!r}, model={state.draft.model!r})"

    def _view(self) -> dict[str, Any]:
        """ipywidgets 7 has no method that gives this."""
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        return {"text/plain": repr(self), "application/vnd.jupyter.widget-view+json": view}

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return self._view() | {"image/png": self._picture.encoded()}

    def _ipython_display_(self) -> None:
        """The picture is an output of its own, so that it can change without a redisplay."""
        from IPython.display import display

        display(self._view(), raw=True)
        self._picture.display()
