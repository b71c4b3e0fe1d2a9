"""A state as versioned JSON, with enough about the data to notice that they have changed."""

import glob
import json
import os
import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from nlwidgets.data.cells import may_mean_not_detected
from nlwidgets.errors import InputError, counted, listing
from nlwidgets.files import checked_path
from nlwidgets.workbench.checked import checked, to_plain
from nlwidgets.workbench.plate_rows import closed, with_open
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.state import Candidate, State
from nlwidgets.workbench.stored_models import with_functions
from nlwidgets.workbench.validity import columns_of, validate
from nlwidgets.workbench.versions import Migrations, up_to_date

FORMAT = "nlwidgets-state"
VERSION = 1
MAX_BYTES = 20_000_000
MIGRATIONS: Migrations = {}


@dataclass(frozen=True)
class _Data:
    rows: int
    digests: Mapping[str, str]
    #: Whether `ND` in the response was read as a value below a limit, and not as missing.
    has_undetected: bool = False


@dataclass(frozen=True)
class _Saved:
    format: str
    version: int
    data: _Data
    settings: State
    #: The open group of a plate. The settings always speak of the whole table.
    opened: str | None = None


def _data_of(state: State, source: Source) -> _Data:
    models = (state.draft, *state.candidates)
    used = [state.x, state.y, *state.each, *filter(None, [state.order])]
    used += [column for model in models for column in columns_of(model, state.x, source)]
    named = (*vars(state.unknowns).values(), state.detection_limit)
    used += [name for name in named if name in source.table.names]
    digests = {column: source.digest(column) for column in used}
    return _Data(len(source.table), digests, source.points(state).has_undetected)


def to_json(state: State, source: Source) -> dict[str, Any]:
    """Settings at their defaults are left out.

    So a change of default needs a new version, and a new setting does not.
    """
    group, state = state.opened.group if state.opened else None, closed(state, source)
    saved = _Saved(FORMAT, VERSION, _data_of(state, source.stacked_for(state)), state, group)
    return to_plain(saved)


def _read(given: object) -> object:
    if isinstance(given, Mapping):
        return given
    if isinstance(given, str) and given.lstrip().startswith("{"):
        text = given.encode(errors="replace")
    elif isinstance(given, str | os.PathLike):
        try:
            with Path(given).open("rb") as file:
                text = file.read(MAX_BYTES + 1)
        except (OSError, ValueError) as error:
            raise InputError(f"The saved state cannot be read: {error}") from error
    else:
        raise InputError(
            f"`state` takes a widget's `.state` or the path of a saved one, not a "
            f"{type(given).__name__}."
        )
    if len(text) > MAX_BYTES:
        raise InputError(f"This is no saved state: it is larger than {MAX_BYTES // 10**6} MB.")
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The saved state is damaged: it is not valid JSON ({error}).") from error


def _current(value: object) -> _Saved:
    if not isinstance(value, Mapping) or value.get("format") != FORMAT:
        raise InputError("This is not a state that a `CurveFitter` saved, or it is damaged.")
    migrated = up_to_date(value, "saved state", VERSION, MIGRATIONS)
    try:
        return checked(_Saved, migrated, "state")
    except InputError as error:
        raise InputError(f"The saved state is damaged: {error}") from error


def _without_undetected(state: State, source: Source) -> tuple[State, str | None]:
    """A state saved while `ND` counted as missing keeps its fits, by excluding those rows."""
    models = (state.draft, *state.candidates)
    numeric = [state.x, state.y, state.order]
    for model in models:
        unlabelled = replace(model.errors, variance_by=None, within=None, unit=None)
        numeric += columns_of(replace(model, groups=(), errors=unlabelled), state.x, source)
    rows: set[int] = set()
    for column in map(source.table.column, set(filter(None, numeric))):
        if column.dtype.kind not in "fiub":
            rows.update(at for at, cell in enumerate(column) if may_mean_not_detected(cell))
    if not (rows := rows.difference(state.excluded)):
        return state, None
    return replace(state, excluded=tuple(sorted({*state.excluded, *rows}))), (
        f"The fits leave out {counted(len(rows), 'row')} with `ND`, now shown as excluded. If that "
        "means “not detected”, leaving them out biases the fits: restore the rows, and give the "
        "detection limit."
    )


def _with_functions(state: State, source: Source) -> tuple[State, list[str]]:
    """With the functions that it names, and a note on each that has changed."""
    notes: list[str] = []

    def joined(candidate: Candidate) -> Candidate:
        try:
            own_models, changes = with_functions(candidate.own_models, source.given)
        except InputError as error:
            is_of_function = any('"function"' in text for text in candidate.own_models)
            raise (
                error if is_of_function else InputError(f"The saved state is damaged. {error}")
            ) from None
        notes.extend(change for change in changes if change not in notes)
        return replace(candidate, own_models=own_models)

    draft, *candidates = map(joined, (state.draft, *state.candidates))
    return replace(state, draft=draft, candidates=tuple(candidates)), notes


def load(given: object, source: Source) -> tuple[State, str | None]:
    """A state from its value, JSON text or path, and a warning if the data are not the same."""
    saved = _current(_read(given))
    try:
        source = source.stacked_for(state := replace(saved.settings, opened=None))
        for column in saved.data.digests:
            source.table.column(column)
    except InputError as error:
        raise InputError(f"The saved state does not match the data. {error}") from error
    table = source.table
    state, notes = _with_functions(state, source)
    changed = [c for c, digest in saved.data.digests.items() if source.digest(c) != digest]
    warning = None
    if changed:
        rows = saved.data.rows
        what = f"{listing(changed)} had other values"
        what = what if rows == len(table) else f"they had {rows:,} rows, and now {len(table):,}"
        warning = f"The data have changed since the state was saved: {what}. The fits will differ."
        if state.excluded:
            warning += " The rows that were excluded may now be other rows, so all are included."
            state = replace(state, excluded=())
    try:
        is_current = changed or saved.data.has_undetected
        state, note = (state, None) if is_current else _without_undetected(state, source)
        validate(state, source)
        if state.each and saved.opened is not None and not changed:
            validate(state := with_open(state, source, saved.opened), source)
    except InputError as error:
        raise InputError(
            f"The saved state is damaged, or does not match the data. {error}"
        ) from error
    # A state may date from when capitals did not count, and its fits would then differ.
    groups = dict.fromkeys(
        name for model in (state.draft, *state.candidates) for name in model.groups
    )
    doubts = (doubt for name in groups for doubt in table.factor(name).doubts)
    return state, " ".join(filter(None, [warning, note, *notes, *doubts])) or None


def _work_in(value: Mapping[str, Any]) -> object:
    """A saved state, apart from how its chart is drawn."""
    return value["data"], {**value["settings"], "view": None}


def other_work(path: Path, known: Collection[Mapping[str, Any]]) -> bytes | None:
    """What the file holds, unless that is a known state, or one in which nothing has been done."""
    try:
        text = path.read_bytes()
    except (OSError, ValueError):
        return None
    try:
        saved = _current(json.loads(text))
    except (ValueError, RecursionError):
        return text or None
    state = saved.settings
    has_work = state.candidates or state.excluded or state.figure.titles or state.figure.title
    is_blank = not has_work and state.draft == Candidate(state.draft.model)
    return None if is_blank or _work_in(to_plain(saved)) in map(_work_in, known) else text


def back_up(text: bytes, path: Path) -> Path:
    """Keep the text beside the file, unless a backup has it already. No backup is replaced."""

    def numbered(number: int) -> Path:
        return path.with_stem(f"{path.stem}-before" + f"-{number}" * (number > 1))

    try:
        for earlier in path.parent.glob(f"{glob.escape(path.stem)}-before*"):
            if earlier.is_file() and earlier.read_bytes() == text:
                return earlier
        copy = next(one for one in map(numbered, count(1)) if not os.path.lexists(one))
        with copy.open("xb") as file:
            file.write(text)
    except OSError as error:
        raise InputError(
            f"`{path.name}` holds other work, which cannot be backed up: {error.strerror}."
        ) from error
    return copy


def save(value: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """The file is replaced whole or not at all."""
    target = checked_path(path, "state").resolve()
    text = json.dumps(value, allow_nan=False) + "\n"
    if len(text) > MAX_BYTES:
        raise InputError("The state excludes too many rows to save. Drop them from the data.")
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        with partial.open("x", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise InputError(f"The state cannot be saved as `{path}`: {error.strerror}.") from error
