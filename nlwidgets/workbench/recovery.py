"""Work that outlives the kernel: the record that the browser keeps, and the offer to restore it."""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import blake2b

import numpy as np

from nlwidgets.errors import InputError, counted, prose
from nlwidgets.workbench import saving
from nlwidgets.workbench.bench import Notice, Workbench
from nlwidgets.workbench.checked import checked, to_plain
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.state import Desk, State

_ROWS_COMPARED, _COLUMNS_COMPARED = 50, 20


@dataclass(frozen=True)
class Work:
    state: State
    desk: Desk = field(default_factory=Desk)
    #: What was typed into an exercise's form.
    entries: Mapping[str, str] = field(default_factory=dict)


def _written(work: Work, source: Source) -> str:
    """With a bit for each row, since a long list of them would not fit in the browser's store."""
    bits = np.zeros(max(work.state.excluded, default=-1) + 1, dtype=bool)
    bits[list(work.state.excluded)] = True
    state = saving.to_json(replace(work.state, excluded=()), source)
    record = {"state": state, "excluded": b64encode(np.packbits(bits).tobytes()).decode()}
    return json.dumps(record | {"desk": to_plain(work.desk), "entries": work.entries})


def _read(text: str, source: Source) -> Work | None:
    """None if it is damaged, or is of other data."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        if not isinstance(value, dict) or not isinstance(value.get("state"), dict):
            return None
        state, warning = saving.load(value["state"], source)
        packed = np.frombuffer(b64decode(str(value.get("excluded", ""))), dtype=np.uint8)
        rows = np.flatnonzero(np.unpackbits(packed)[: len(source.table)])
        work = Work(replace(state, excluded=tuple(rows.tolist())))
        with suppress(InputError):
            entries = checked(Mapping[str, str], value.get("entries", {}), "entries")
            work = replace(work, entries=entries)
            work = replace(work, desk=checked(Desk, value.get("desk", {}), "desk"))
        return None if warning else work
    return None


def glimpse(source: Source) -> str:
    """Tells tables apart quickly. A record has digests of its own, which decide."""
    frame = source.table.frame
    some = frame.iloc[:: len(frame) // _ROWS_COMPARED + 1, :_COLUMNS_COMPARED]
    text = f"{frame.shape}{some.to_csv()}"
    return blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def described(work: Work) -> str:
    """Such as "2 fitted models and 1 excluded row"."""
    state, count = work.state, len(work.state.candidates)
    parts = [
        counted(count, "fitted model") if count else f"a curve of `{state.y}`",
        counted(len(state.excluded), "excluded row") if state.excluded else "",
        "your answer so far" if work.entries else "",
    ]
    return prose(list(filter(None, parts)))


class Recovery:
    """Adds the messages "restore" and "decline" to the workbench."""

    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        #: Whether anything has been changed in the page. Changes from code come back with the code.
        self.is_handled = False
        #: Where the offer comes from, as the start of a sentence.
        self.whence = ""
        #: The work as it stands, and how to take up other work. An exercise replaces both.
        self.present: Callable[[], Work] = lambda: Work(bench.state, bench.desk)
        self.take_up: Callable[[Work], None] = self.go_to
        self._kept = ""
        self._offer: tuple[Source, Work | None] | None = None
        self._record: tuple[Source, Work, str] | None = None
        bench.actions |= {
            "restore": lambda _: self._restore(),
            "decline": lambda _: self.suggest(""),
        }

    def go_to(self, work: Work) -> None:
        self._bench.go_to(work.state)
        self._bench.desk = replace(work.desk, sketching=False, suggest=False, formula=None)

    def suggest(self, record: str, whence: str = "This browser has kept") -> None:
        self._kept, self.whence, self._offer = record, whence, None

    def suggest_file(self, text: bytes, name: str) -> None:
        with suppress(InputError):
            state, warning = saving.load(text.decode(errors="replace"), self._bench.source)
            if not warning and not self.offer:
                self.suggest(_written(Work(state), self._bench.source), f"`{name}` holds")

    @property
    def offer(self) -> Work | None:
        """Kept work on these very data, which the widget does not show."""
        source, present = self._bench.source, self.present()
        if self._offer is None or self._offer[0] is not source:
            self._offer = source, _read(self._kept, source)
        work = self._offer[1]
        is_new = work and (work.state, work.entries) != (present.state, present.entries)
        return work if is_new else None

    def _restore(self) -> None:
        if work := self.offer:
            self.take_up(work)
            self.suggest("")
            self._bench.notice = Notice("Your work is back, and its models are fitted afresh.")

    @property
    def record(self) -> str:
        """For the browser to keep. Empty while there is nothing that may replace what it has."""
        if not self.is_handled:
            return ""
        source, work = self._bench.source, self.present()
        if self._record is None or self._record[:2] != (source, work):
            self._record = source, work, _written(work, source)
        return self._record[2]
