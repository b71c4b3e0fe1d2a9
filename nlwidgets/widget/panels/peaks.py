"""The Peaks tab, and the short list of peaks that stands beside the chart."""

import json
import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from nlwidgets.api.result import Fit
from nlwidgets.digits import readable
from nlwidgets.errors import InputError
from nlwidgets.inference.prediction.peaks import measured
from nlwidgets.library.peak_sums import BASELINES, width_ties
from nlwidgets.library.peaks import MEASURES, SHAPES
from nlwidgets.widget.markup import (
    Edit,
    Html,
    button,
    checkbox,
    edit,
    field,
    join,
    menu,
    note,
    options,
    table,
    tag,
)
from nlwidgets.widget.panels.fields import complaints, setting_field
from nlwidgets.widget.panels.parameters import parameters
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.edits.peaks import fitted_range, measures_of
from nlwidgets.workbench.numbers import in_full, shown
from nlwidgets.workbench.peak_finding import choices
from nlwidgets.workbench.peak_layout import Layout, layout_of
from nlwidgets.workbench.starts import hand_values, lead_group

_HEADINGS = ("centre", "height", "FWHM", "area")
_MOST_ROWS = 300


def _shape_menu(label: str, chosen: str | None, sends: Edit, kind: str = "menu") -> Html:
    offered = [name for name in SHAPES if name != "gaussian_baseline" or name == chosen]
    titles: dict[str | None, str] = {name: SHAPES[name].model.title for name in offered}
    return menu(
        label, options(titles if chosen else {None: "mixed", **titles}, chosen), sends, kind
    )


def _baseline_menu(bench: Workbench, layout: Layout | None) -> Html:
    chosen, is_model = (
        choices(bench)[1],
        bool(layout and (layout.baseline or layout.is_headed or len(layout.peaks) > 1)),
    )
    none = None if is_model else ""
    kinds: dict[str | None, str] = {none: "none"}
    kinds.update({name: name for name in BASELINES})
    kinds |= {chosen: "as typed"} if chosen and chosen not in kinds else {}
    sends = edit("set_baseline") if is_model else edit("desk", field="peak_baseline")
    return menu("Baseline", options(kinds, chosen or none), sends)


def _range(bench: Workbench) -> Html:
    origin = bench.source.points(bench.state).origins[bench.state.x]
    sends = [edit("type_range", side=side) for side in ("low", "high")]
    low, high = (
        setting_field(
            bench,
            f"Fit {word}",
            "" if end is None else in_full(end, origin),
            message,
            "field.short",
            placeholder=empty,
        )
        for word, empty, end, message in zip(
            ("from", "to"),
            ("the start", "the end"),
            fitted_range(bench.state, bench.source),
            sends,
            strict=True,
        )
    )
    line = tag("div.line", f"Fit {bench.state.x} from", low, "to", high)
    return join(line, complaints(bench, *sends))


def _find_button(bench: Workbench) -> Html | None:
    title = "Count the peaks, place them and fit them"
    return button("Find peaks", edit("find_peaks"), title=title) if bench.shows("fit") else None


def _add_button(bench: Workbench) -> Html:
    desk = bench.desk
    sends = edit("add_peak", shape=desk.peak_shape, baseline=desk.peak_baseline or None)
    return button("Add a peak", sends, title="Where the curve misses the data most")


def _controls(bench: Workbench, layout: Layout | None) -> Html:
    has_peaks = bool(layout and layout.peaks)
    shape = layout.shape if layout and has_peaks else bench.desk.peak_shape
    sends = edit("set_peak_shape") if has_peaks else edit("desk", field="peak_shape")
    count = edit("desk", field="peak_count")
    return tag(
        "div.line",
        _find_button(bench),
        field(
            "Number of peaks", bench.desk.peak_count, count, "field.short", placeholder="any number"
        ),
        _add_button(bench),
        tag("label.check", "shape", _shape_menu("Shape of the peaks", shape, sends)),
        tag("label.check", "baseline", _baseline_menu(bench, layout)),
        checkbox(
            "one width",
            bool(layout and layout.has_one_width),
            edit("tie_widths"),
            disabled=not (layout and width_ties(layout.peaks)),
            title="Tie the widths of all the peaks of one shape",
        ),
    )


def _row(bench: Workbench, peak: int, *cells: Any) -> Html:
    is_chosen = bench.desk.peak == peak
    sends = edit("desk", field="peak", value=None if is_chosen else peak)
    number = button(
        peak + 1, sends, "link", aria_label=f"Peak {peak + 1}", aria_pressed=str(is_chosen).lower()
    )
    kind = "tr.peak-row.chosen" if is_chosen else "tr.peak-row"
    cells = tuple(tag("td", cell) for cell in (number, *cells))
    return tag(kind, cells, data_peak=peak, data_send=json.dumps(sends))


def _table_of(fit: Fit) -> pd.DataFrame:
    problem = fit.solution.problem
    others = {name: float(pd.Series(values).median()) for name, values in problem.variables.items()}
    along = next(iter(fit.curve.parts[0].argument.variables))
    return measured(fit.trust, {name: at for name, at in others.items() if name != along})


def _estimates(bench: Workbench, found: pd.DataFrame, is_drawn: bool) -> Iterator[Html]:
    origin = bench.source.points(bench.state).origins[bench.state.x]
    for label, row in found.head(_MOST_ROWS).iterrows():
        cells: list[Any] = [label[0]] if isinstance(label, tuple) else []
        for name in MEASURES:
            se = row[f"{name}_se"]
            value = shown(row[name], origin if name == "center" else None, 4 * se or math.inf)
            error = "no SE" if math.isnan(se) else f"± {readable(se, 2)}" if se else "held"
            cells.append([tag("b", value), " ", tag("span.soft", error)])
        number = int(row["term"])
        plain = tag("tr", (tag("td", cell) for cell in (number + 1, *cells)))
        yield _row(bench, number, *cells) if is_drawn else plain


def _results(bench: Workbench) -> Html:
    fitted = bench.results.shown
    if not (fitted and fitted.fit.curve.parts):
        return join()
    try:
        found = bench.results.of(fitted, "Measuring the peaks", _table_of)
    except InputError:
        return join()
    if found is None or found.empty:
        return join()
    header = ["peak", *found.index.names[:-1], *_HEADINGS]
    data = found.rename(columns={"term": "number"}).assign(number=found["term"] + 1)
    is_drawn = fitted.candidate.model == bench.state.draft.model
    rest = f" These are the first {_MOST_ROWS} rows of {len(found):,}." * (len(found) > _MOST_ROWS)
    return join(
        table(header, _estimates(bench, found, is_drawn), "peak-table", data, "peaks"),
        note(
            "Estimates ± standard errors, for each peak alone and above the baseline. FWHM is the "
            f"full width at half height.{rest}"
        ),
    )


def peaks_tab(bench: Workbench) -> Html:
    layout = layout_of(bench.state.draft, bench.state.x)
    return tag(
        "div.peak-tab",
        _controls(bench, layout),
        bench.shows("exclude") and _range(bench),
        note(
            "Double-click the chart to add a peak. Drag a peak by its top or its flank, and press "
            "Delete to remove the one that is selected."
        ),
        _results(bench),
    )


def _listed(bench: Workbench, layout: Layout) -> Html:
    """The hand-set peaks, along x."""
    state, source = bench.state, bench.source
    values, lead = hand_values(state, source), source.curves(state).lead(lead_group(state, source))
    origin, rows = source.points(state).origins[state.x], []
    for at, (peak, minus) in enumerate(zip(layout.peaks, layout.are_subtracted, strict=True)):
        center, height, fwhm, _ = measures_of(peak, values)[:, lead]
        cells = (
            shown(center, origin, fwhm / 10),
            readable(-height if minus else height),
            readable(fwhm),
        )
        rows.append((center, at, _row(bench, at, *cells)))
    listed = table(
        ["peak", *_HEADINGS[:3]], (row for *_, row in sorted(rows)), "peak-table", name=None
    )
    return tag("div.peak-list", listed)


def peaks_beside(bench: Workbench, layout: Layout) -> Html:
    """In place of the equation and the parameters: the list, and the selected peak's own."""
    at, can_edit, curve = bench.desk.peak, bench.shows("peaks"), layout.curve
    try:
        listed = _listed(bench, layout) if layout.peaks else None
    except InputError:
        listed = None
    if at is not None and 0 <= at < len(layout.peaks):
        peak = layout.peaks[at]
        names = {*peak.names.values(), *peak.tree.params}
        title = [
            tag("b", f"Peak {at + 1}"),
            can_edit
            and [
                _shape_menu(
                    f"Shape of peak {at + 1}",
                    peak.shape.name,
                    edit("set_peak_shape", peak=at),
                    "menu.small",
                ),
                button("Delete", edit("remove_peak", peak=at), "link.small"),
            ],
        ]
    else:
        owned = {
            name for peak in layout.peaks for name in (*peak.part.names.values(), *peak.tree.params)
        }
        names = {*curve.parameters, *curve.definitions} - owned | layout.whole.baseline.params
        hint = bool(layout.peaks) and tag("span.soft", "Select a peak to see its parameters.")
        title = [bool(names) and tag("b", "Baseline"), hint]
    return tag(
        "div.peak-side",
        can_edit and tag("div.line.peak-actions", _find_button(bench), _add_button(bench)),
        listed,
        tag("div.line.peak-title", title),
        parameters(bench, names),
    )
