"""Choosing several y columns, and saying which of them belong together."""

from collections.abc import Sequence
from dataclasses import replace

from nlwidgets.data.cells import tidy
from nlwidgets.data.headers import by_stem, evident_replicates, in_sets_of
from nlwidgets.data.wide import SERIES, Columns, response_name
from nlwidgets.engine.problem.naming import bare
from nlwidgets.errors import InputError
from nlwidgets.workbench.edits.model import set_column
from nlwidgets.workbench.edits.registry import edit
from nlwidgets.workbench.formulas import with_two_columns
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.state import Candidate, Errors, State
from nlwidgets.workbench.validity import columns_of
from nlwidgets.workbench.wide import are_one_set

_LARGEST_SET = 12


def choosable(state: State, source: Source) -> list[str]:
    """The columns that could be among y: those of numbers that the model has no other use for."""
    table, used = source.root.table, {state.x, *columns_of(state.draft, state.x, source)}
    chosen, used = dict(state.y_columns), used.union(state.each)
    return [n for n in table.names if n in chosen or (n not in used and table.kind(n) == "number")]


def _are_levels(draft: Candidate) -> bool:
    """Whether the series' names are the model's second column, as an inhibitor's levels are."""
    call = with_two_columns(draft.model)
    return call is not None and call[1] == SERIES


def are_apart(state: State) -> bool:
    """Whether each series has a curve of its own."""
    return SERIES in (*state.draft.groups, *state.each) or _are_levels(state.draft)


def arrangements(names: Sequence[str]) -> dict[str, Columns]:
    """The ways in which these columns might belong together. All but `replicates` are apart."""
    own = tuple(zip(names, names, strict=True))
    ways = {"each": own, "headers": by_stem(names)}
    sizes = range(2, min(len(names), _LARGEST_SET + 1))
    ways |= {str(size): in_sets_of(names, size) for size in sizes if not len(names) % size}
    distinct = {columns: way for way, columns in reversed(ways.items()) if not are_one_set(columns)}
    return {"replicates": own} | {way: ways[way] for way in ways if way in distinct.values()}


def arrangement(state: State) -> str | None:
    """None where the series were named by hand."""
    if not are_apart(state):
        return "replicates"
    ways = arrangements([name for name, _ in state.y_columns])
    same = (way for way, columns in ways.items() if set(columns) == set(state.y_columns))
    return next((way for way in same if way != "replicates"), None)


def _likeliest(names: Sequence[str]) -> str:
    if are_one_set(by_stem(names)):
        return "replicates"
    return "headers" if "headers" in arrangements(names) else "each"


def _cells(state: State, source: Source) -> list[tuple[int, str]]:
    stacking = source.table.stacking
    return stacking.cells(state.excluded) if stacking else [(at, state.y) for at in state.excluded]


def _for_other_series(candidate: Candidate) -> Candidate:
    """Settings for single series go, because their names may no longer hold."""
    if SERIES not in candidate.groups:
        return candidate
    start, fixed, bounds = (
        {name: value for name, value in given.items() if name == bare(name)}
        for given in (candidate.start, candidate.fixed, candidate.bounds)
    )
    return replace(candidate, start=start, fixed=fixed, bounds=bounds)  # type: ignore[arg-type]


def _grouped(draft: Candidate, apart: bool) -> Candidate:
    if _are_levels(draft):
        return draft if apart else Candidate("michaelis_menten")
    if apart == (SERIES in draft.groups):
        return draft
    others = [name for name in draft.groups if name != SERIES]
    groups = (SERIES, *others[:1]) if apart else tuple(others)
    plain = _for_other_series(replace(draft, groups=(SERIES,)))
    return replace(plain, groups=groups, sharing={})


def _restacked(state: State, source: Source, columns: Columns, apart: bool) -> State:
    """Excluded cells stay so. Fits are made again, unless they are of other curves altogether."""
    y = state.y if state.y_columns else response_name(source.table.names)
    stacking = source.stacked(columns, y).table.stacking
    assert stacking is not None
    excluded = tuple(stacking.positions(_cells(state, source)))
    new = replace(state, y=y, y_columns=columns, excluded=excluded)
    if {series for _, series in columns} != {series for _, series in state.y_columns}:
        draft, *candidates = map(_for_other_series, (state.draft, *state.candidates))
        new = replace(new, draft=draft, candidates=tuple(candidates)).with_view(group=None)
    if apart != are_apart(state):
        new = replace(new, draft=_grouped(new.draft, apart), candidates=(), selected=None)
        new = replace(new, each=tuple(name for name in new.each if name != SERIES))
    return new.with_view(y_range=None)


def _arranged(state: State, source: Source, names: Sequence[str], way: str) -> State:
    if way not in (ways := arrangements(names)):
        raise InputError("The columns cannot be arranged in that way.")
    return _restacked(state, source, ways[way], way != "replicates")


@edit("columns")
def choose_y(state: State, source: Source, /, value: str | None) -> State:
    """One column; or with None several, beginning with those whose headers are like this one's."""
    if value is None and not state.y_columns:
        stems = dict(by_stem(choosable(state, source)))
        alike = [name for name, stem in stems.items() if stem == stems.get(state.y)] or [state.y]
        names = list(dict(evident_replicates(source.table, state.x))) or alike
        return _arranged(state, source, names, _likeliest(names))
    if value is None or not state.y_columns:
        return state if value is None else set_column(state, source, "y", value)
    draft = _grouped(state.draft, False)
    if SERIES in columns_of(draft, state.x, source):
        draft = replace(draft, errors=Errors())
    excluded = tuple(row for row, name in _cells(state, source) if name == value)
    alone = replace(state, y_columns=(), draft=draft, excluded=excluded)
    return set_column(alone, source.root, "y", value)


def _require_several(state: State) -> None:
    if not state.y_columns:
        raise InputError("Choose “several columns” for y first.")


@edit("columns")
def tick_y(state: State, source: Source, /, columns: tuple[str, ...], value: bool) -> State:
    """An arrangement that was only guessed is guessed again, and one that was chosen is kept."""
    _require_several(state)
    before, ticked = dict(state.y_columns), set(map(source.root.table.name_of, columns))
    wanted = before.keys() | ticked if value else before.keys() - ticked
    if not (names := [name for name in source.root.table.names if name in wanted]):
        raise InputError("Keep at least one column for y.")
    way = arrangement(state)
    if way == _likeliest(list(before)):
        return _arranged(state, source, names, _likeliest(names))
    if way in arrangements(names):
        return _arranged(state, source, names, way or "")
    return _restacked(state, source, tuple((n, before.get(n, n)) for n in names), True)


@edit("columns")
def arrange_y(state: State, source: Source, /, value: str | None) -> State:
    _require_several(state)
    names = [name for name, _ in state.y_columns]
    return state if value is None else _arranged(state, source, names, value)


@edit("columns")
def name_series(state: State, source: Source, /, column: str, value: str) -> State:
    """Columns that are given one name are replicates. With no name, a column is on its own."""
    if column not in (series := dict(state.y_columns)):
        raise InputError(f"`{column}` is not among the y columns.")
    series[column] = tidy(value) or column
    return _restacked(state, source, tuple(series.items()), are_apart(state))


@edit("columns")
def name_y(state: State, source: Source, /, value: str) -> State:
    """What the axis and the exported formula call the values."""
    _require_several(state)
    if "`" in value:
        raise InputError("The name cannot hold a backtick.")
    return replace(state, y=tidy(value) or response_name(source.root.table.names))
