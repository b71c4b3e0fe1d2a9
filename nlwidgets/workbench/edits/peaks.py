"""Adding, removing and reshaping peaks. Those that stay do not move."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from nlwidgets.api.peaks import MOST_PEAKS
from nlwidgets.arrays import Array
from nlwidgets.errors import InputError, checked_choice
from nlwidgets.formula.evaluate import evaluate, evaluate_with_slopes
from nlwidgets.formula.tree import Node
from nlwidgets.library.peak_sums import BASELINES, Peak
from nlwidgets.library.peaks import SHAPES
from nlwidgets.workbench.edits.registry import edit
from nlwidgets.workbench.numbers import typed
from nlwidgets.workbench.peak_layout import (
    Entry,
    Layout,
    Signed,
    baseline_terms,
    entries_of,
    layout_of,
    rewritten,
)
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.starts import hand_values, held_predictors, lead_group
from nlwidgets.workbench.state import Candidate, State

#: A search for a better optimum of more peaks than this would keep Fit waiting.
MOST_SEARCHED = 6
_GRID = 40


def _layout(state: State) -> Layout:
    if (layout := layout_of(state.draft, state.x)) is None:
        raise InputError("The model is no sum of peaks. Press Find peaks, or add one first.")
    return layout


def _checked(layout: Layout, peak: int) -> int:
    if not 0 <= peak < len(layout.peaks):
        raise InputError("The model has no such peak.")
    return peak


def measures_of(peak: Peak, values: Mapping[str, Array]) -> Array:
    """(`MEASURES`, groups), before any sign that the formula puts on it."""
    return peak.shape.measured({own: values[name] for own, name in peak.names.items()})[0]


def _lead(state: State, source: Source) -> int:
    return source.curves(state).lead(lead_group(state, source))


def _rows(state: State, source: Source) -> tuple[Array, Array]:
    """The x and y of the group that the handles are on, along x."""
    points = source.points(state)
    rows = points.counted[points.group[points.counted] == _lead(state, source)]
    if len(np.unique(x := points.variables[state.x][rows])) < 4:
        raise InputError(f"A peak needs at least four values of `{state.x}`.")
    return np.sort(x), points.y[rows][np.argsort(x)]


def _heights(state: State, source: Source, tree: Node, x: Array) -> Array:
    """(groups, x)."""
    values = {name: each[:, None] for name, each in hand_values(state, source).items()}
    groups = np.zeros((source.curves(state).n_groups, 1))
    return evaluate(tree, {**held_predictors(state, source), state.x: x, "": groups}, values)


def with_peaks(
    state: State,
    source: Source,
    entries: Sequence[Entry],
    baseline: Sequence[Signed] | None = None,
    one_width: bool | None = None,
    floor: tuple[Array, Array] | None = None,
) -> State:
    """A new baseline is put through the points of the `floor`, by default along the old one."""
    old = layout_of(state.draft, state.x)
    if len(entries) > MOST_PEAKS:
        raise InputError(f"A model may have at most {MOST_PEAKS} peaks.")
    if one_width is None and old and old.has_one_width:
        one_width = True
    baseline = _layout(state).baseline if baseline is None else baseline
    draft, names = rewritten(state.draft, state.x, entries, baseline, one_width)
    was_few, is_few = len(old.peaks if old else ()) <= MOST_SEARCHED, len(entries) <= MOST_SEARCHED
    draft = replace(draft, search=draft.search if was_few == is_few else is_few)
    changed = replace(state, draft=draft)
    new, curves = _layout(changed), source.curves(changed)
    before = hand_values(state, source) if names else {}
    values: dict[str, Any] = {name: before[was] for was, name in names.items()}
    for entry, peak in zip(entries, new.peaks, strict=True):
        values |= {peak.names[own]: value for own, value in entry.values.items()}
    values = {name: np.resize(value, curves.n_groups) for name, value in values.items()}
    if unknown := [name for name in curves.layout.parameters if name not in values]:
        if floor is None:
            x = np.quantile(_rows(state, source)[0], np.linspace(0, 1, _GRID))
            floor = x, _heights(state, source, _layout(state).whole.baseline, x)
        # Each of the baselines on offer is linear in its parameters.
        zero = dict.fromkeys(new.whole.baseline.params, 0.0)
        columns = evaluate_with_slopes(new.whole.baseline, {state.x: floor[0]}, zero, unknown)[1]
        sizes = np.abs(columns).max(axis=1, keepdims=True) + 1e-300
        heights = np.broadcast_to(floor[1], (curves.n_groups, len(floor[0])))
        solved = np.linalg.lstsq((columns / sizes).T, np.nan_to_num(heights.T))[0] / sizes
        values |= dict(zip(unknown, solved, strict=True))
    return changed.with_draft(start=curves.coefficients(values))


def _floor(x: Array, y: Array, is_up: bool) -> tuple[Array, Array]:
    """A line along the side of the data that the peaks rise from."""
    kept = np.ones(len(x), dtype=bool)
    for _ in range(8):
        line = np.polynomial.Polynomial.fit(x[kept], y[kept], 1)(x)
        rise = (y - line) * (1 if is_up else -1)
        fewer = rise <= 2 * np.sqrt(np.mean(np.minimum(rise[kept], 0) ** 2))
        kept = fewer if len(np.unique(x[fewer])) > 1 else kept
    return x, line


def _width_at(x: Array, left: Array, place: float, height: float) -> float | None:
    """Twice the way to where the residuals have fallen to half, on the nearer side."""
    smooth = np.convolve(np.pad(left / height, 1, "edge"), np.ones(3) / 3, "valid")
    at = int(np.abs(x - place).argmin())
    low = np.flatnonzero(smooth < smooth[at] / 2)
    if smooth[at] < 0.3 or not low.size:
        return None
    sides = [abs(x[one] - place) for one in (*low[low < at][-1:], *low[low > at][:1])]
    return float(min(sum(sides) * 2 / len(sides), 3 * min(sides)))


def placed_entry(shape: str, center: float, height: float, fwhm: float) -> dict[str, float]:
    values = SHAPES[shape].placed(center, height, fwhm)
    if not np.isfinite([*values.values()]).all():
        raise InputError(f"A `{shape}` cannot lie there. It needs an x above 0.")
    return values


@edit("peaks")
def add_peak(
    state: State,
    source: Source,
    /,
    x: float | None = None,
    y: float | None = None,
    shape: str = "gaussian",
    baseline: str | None = "linear",
) -> State:
    """So that the sum passes through (x, y), by default where it misses the data most.

    The `shape` is for a first peak, and the `baseline` for a model that is no sum of peaks yet.
    """
    checked_choice("shape", shape, list(SHAPES))
    (xs, ys), old, floor = _rows(state, source), layout_of(state.draft, state.x), None
    if old:
        lead, entries, terms = _lead(state, source), entries_of(old), old.baseline
        total, level = (
            np.nan_to_num(_heights(state, source, tree, xs)[lead])
            for tree in (old.whole.total, old.whole.baseline)
        )
        found = np.array(
            [measures_of(peak, hand_values(state, source))[:, lead] for peak in old.peaks]
        )
    else:
        kind = baseline and checked_choice("baseline", baseline, list(BASELINES))
        floor = _floor(xs, ys, (ys.mean() if y is None else y) >= np.median(ys))
        entries, terms, found = [], baseline_terms(kind, state.x), np.empty((0, 4))
        total = level = floor[1] * bool(terms)
    if x is None or y is None:
        window = np.ones(len(xs) // 200 + 3) / (len(xs) // 200 + 3)
        misses = np.convolve(ys - total, window, "same")
        way = np.sign((total - level).sum())
        at = (misses * way if way else np.abs(misses)).argmax()
        x, y = float(xs[at]), float(total[at] + misses[at])
    height, above = (y - float(np.interp(x, xs, curve)) for curve in (total, level))
    height = height if height * above > 0.1 * above**2 else 0.3 * above or 0.1 * np.ptp(ys) or 1.0
    usual = np.median(found[:, 2]) if len(found) else np.ptp(xs) / 15
    step = np.median(np.diff(np.unique(xs)))
    width = max(min(_width_at(xs, ys - total, x, height) or usual, np.ptp(xs) / 2), 3 * step)
    if entries:
        shape = entries[np.abs(found[:, 0] - x).argmin()].shape
    is_tied = bool(old and old.has_one_width)
    values = placed_entry(shape, x, height, float(usual if is_tied else width))
    entries.insert(int(np.sum(found[:, 0] < x)) if entries else 0, Entry(shape, values=values))
    return with_peaks(state, source, entries, terms, floor=floor)


@edit("peaks")
def remove_peak(state: State, source: Source, /, peak: int) -> State:
    entries = entries_of(layout := _layout(state))
    del entries[_checked(layout, peak)]
    return with_peaks(state, source, entries)


@edit("peaks")
def set_peak_shape(state: State, source: Source, /, value: str, peak: int | None = None) -> State:
    """Of one peak or of all. Each keeps its centre, height and width."""
    checked_choice("shape", value, list(SHAPES))
    entries, values = entries_of(layout := _layout(state)), hand_values(state, source)
    for at in range(len(entries)) if peak is None else [_checked(layout, peak)]:
        if entries[at].shape != value:
            each = [
                placed_entry(value, *one[:3]) for one in measures_of(layout.peaks[at], values).T
            ]
            own = {name: [one[name] for one in each] for name in SHAPES[value].names}
            entries[at] = replace(entries[at], shape=value, values=own)
    return with_peaks(state, source, entries) if entries != entries_of(layout) else state


@edit("peaks")
def set_baseline(state: State, source: Source, /, value: str | None) -> State:
    if value == (layout := _layout(state)).baseline_text:
        return state
    kind = value and checked_choice("baseline", value, list(BASELINES))
    return with_peaks(state, source, entries_of(layout), baseline_terms(kind or None, state.x))


@edit("peaks")
def tie_widths(state: State, source: Source, /, value: bool) -> State:
    """Peaks of one shape get the median of their widths."""
    entries, values = entries_of(layout := _layout(state)), hand_values(state, source)
    for name in {entry.shape for entry in entries} if value else ():
        alike = [at for at, entry in enumerate(entries) if entry.shape == name]
        widths = {
            own: np.median([values[layout.peaks[at].names[own]] for at in alike], axis=0)
            for own in SHAPES[name].widths
        }
        entries[alike[0]] = replace(entries[alike[0]], values=widths)
    return with_peaks(state, source, entries, one_width=value)


def _roundest(inside: float, outside: float) -> float:
    """The number with the fewest digits that parts a row that counts from one that does not."""
    for digits in range(15):
        if (
            0
            <= ((end := float(f"{(inside + outside) / 2:.{digits}e}")) - inside)
            / (outside - inside)
            < 1
        ):
            return end
    return inside


def fitted_range(state: State, source: Source) -> tuple[float | None, float | None]:
    """The ends of the x that count, where rows beyond them are excluded."""
    points = source.points(state)
    every = points.variables[state.x]
    if not len(kept := every[~points.excluded]):
        return None, None
    below, above = every[every < kept.min()], every[every > kept.max()]
    return (
        _roundest(float(kept.min()), float(below.max())) if len(below) else None,
        _roundest(float(kept.max()), float(above.min())) if len(above) else None,
    )


@edit("exclude")
def fit_between(state: State, source: Source, /, low: float | None, high: float | None) -> State:
    """Exclude the rows beyond these ends, and restore those that only the last ends excluded.

    Peaks that lie beyond them go, and so do the fits that had them, for no row would place them.
    """

    def is_outside(x: Array, ends: Sequence[float | None], margin: Any = 0.0) -> Array:
        first, last = (
            way * np.inf if end is None else end for end, way in zip(ends, (-1, 1), strict=True)
        )
        return np.asarray((x < first - margin) | (x > last + margin))

    points = source.points(state)
    x = points.variables[state.x]
    outside = is_outside(x, (low, high))
    if len(np.unique(x[~outside])) < 4:
        raise InputError(f"That range has fewer than four values of `{state.x}`.")
    restored = points.positions[is_outside(x, fitted_range(state, source))].tolist()
    excluded = set(state.excluded).difference(restored).union(points.positions[outside].tolist())

    def lost(candidate: Candidate) -> list[bool]:
        layout = layout_of(candidate, state.x)
        if not (layout and layout.is_compact and candidate.start):
            return []
        values = hand_values(replace(state, draft=candidate), source)
        found = (measures_of(peak, values) for peak in layout.peaks)
        return [bool(is_outside(one[0], (low, high), one[2] / 2).all()) for one in found]

    candidates = tuple(one for one in state.candidates if not any(lost(one)))
    selected = state.selected if state.chosen in candidates else None
    if any(gone := lost(state.draft)):
        entries = entries_of(_layout(state))
        kept = [entry for entry, is_gone in zip(entries, gone, strict=True) if not is_gone]
        state = with_peaks(state, source, kept)
    first, last = float(x[~outside].min()), float(x[~outside].max())
    margin = 0.04 * (last - first) * (not state.view.log_x)
    state = state.with_view(x_range=(first - margin, last + margin) if outside.any() else None)
    return replace(
        state, excluded=tuple(sorted(excluded)), candidates=candidates, selected=selected
    )


@edit("exclude")
def type_range(state: State, source: Source, /, side: Literal["low", "high"], value: str) -> State:
    """An empty field is no end."""
    points = source.points(state)
    near = float(np.abs(points.variables[state.x]).max(initial=0))
    end = typed(value, points.origins[state.x], near) if value.strip() else None
    low, high = fitted_range(state, source)
    return fit_between(state, source, *((end, high) if side == "low" else (low, end)))
