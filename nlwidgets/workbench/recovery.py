"""Work that outlives the kernel: the record that the browser keeps, and the offer to restore it."""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from itertools import count
from typing import Any

import numpy as np

from nlwidgets.errors import InputError, counted, prose
from nlwidgets.workbench import saving
from nlwidgets.workbench.bench import Notice, Workbench
from nlwidgets.workbench.checked import checked, to_plain
from nlwidgets.workbench.jobs import Memory
from nlwidgets.workbench.plate_rows import closed
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.state import Desk, State, View

_ROWS_COMPARED, _COLUMNS_COMPARED = 50, 20
#: Of the pieces of work that are still on offer, a record carries this many.
MOST_EARLIER = 5
_BROWSER = "This browser has kept"


@dataclass(frozen=True)
class Work:
    state: State
    desk: Desk = field(default_factory=Desk)
    #: What was typed into an exercise's form.
    entries: Mapping[str, str] = field(default_factory=dict)

    @property
    def substance(self) -> tuple[State, Mapping[str, str]]:
        """Equal for the same work, however it is being looked at."""
        return replace(self.state, view=View()), self.entries


@dataclass(frozen=True)
class Offer:
    number: int
    #: Where it comes from, as the start of a sentence.
    whence: str
    work: Work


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


def _pieces(record: str) -> list[str]:
    """The work that was in hand, and then what was still on offer."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(record), dict):
            earlier = checked(tuple[str, ...], value.pop("earlier", []), "earlier")
            return [json.dumps(value), *earlier[:MOST_EARLIER]]
    return []


def _record(latest: str, earlier: list[str]) -> str:
    """Where there are too many, the shortest go, since they hold the least work."""
    longest = sorted(earlier, key=len, reverse=True)[:MOST_EARLIER]
    return json.dumps(json.loads(latest) | {"earlier": [t for t in earlier if t in longest]})


def glimpse(source: Source) -> str:
    """Tells tables apart quickly. A record has digests of its own, which decide."""
    frame = source.table.frame
    some = frame.iloc[:: len(frame) // _ROWS_COMPARED + 1, :_COLUMNS_COMPARED]
    text = f"{frame.shape}{some.to_csv()}"
    return blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def described(work: Work) -> str:
    """Such as "2 fitted models and 1 excluded row"."""
    state, fitted = work.state, len(work.state.candidates)
    parts = [
        counted(fitted, "fitted model") if fitted else f"a curve of `{state.y}`",
        counted(len(state.excluded), "excluded row") if state.excluded else "",
        "your answer so far" if work.entries else "",
    ]
    return prose(list(filter(None, parts)))


class Recovery:
    """Adds the messages "restore" and "decline" to the workbench.

    Kept work stays on offer, and in the browser's record, until it gets one of the two.
    """

    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        #: The work as it stands, and how to take up other work. An exercise replaces both.
        self.present: Callable[[], Work] = lambda: Work(bench.whole_state, bench.desk)
        self.take_up: Callable[[Work], None] = self.go_to
        #: The states that were brought back, as they would be saved.
        self.restored: list[dict[str, Any]] = []
        # Only changes in the page count. Those from code come back with the code.
        self._is_touched = self._is_worked_on = False
        self._numbers = count()
        #: Each piece's origin and text, by its number.
        self._kept: dict[int, tuple[str, str]] = {}
        self._works = Memory(4 * MOST_EARLIER)
        self._record: tuple[object, str] | None = None
        bench.actions |= {
            "restore": lambda given: self._restore(given.get("number")),
            "decline": lambda given: self._withdraw(given.get("number")),
        }

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Around whatever the page asks for."""
        before = self.present()
        yield
        after = self.present()
        self._is_touched |= before.state != after.state
        self._is_worked_on |= before.substance != after.substance

    def go_to(self, work: Work) -> None:
        self._bench.go_to(work.state)
        self._bench.desk = replace(work.desk, sketching=False, suggest=False, formula=None)

    def suggest(self, record: str) -> None:
        """The browser's pieces go before a file's, since they have the open tabs too."""
        pieces = {next(self._numbers): (_BROWSER, text) for text in _pieces(record)}
        self._kept = pieces | self._kept

    def suggest_file(self, text: bytes, name: str) -> None:
        with suppress(InputError):
            source = self._bench.source.whole
            state, warning = saving.load(text.decode(errors="replace"), source)
            piece = f"`{name}` holds", _written(Work(closed(state, source)), source)
            if not warning and piece not in self._kept.values():
                self._kept[next(self._numbers)] = piece

    def _work(self, number: int) -> Work | None:
        source = self._bench.source.whole
        return self._works.recall((source, number), lambda: _read(self._kept[number][1], source))

    def _is_like(self, number: int, other: Work) -> bool:
        work = self._work(number)
        return work is not None and work.substance == other.substance

    @property
    def offers(self) -> list[Offer]:
        """Kept work on these very data, which the widget does not show. The latest is first."""
        present, offers = self.present(), list[Offer]()
        for number, (whence, _) in self._kept.items():
            work = self._work(number)
            is_new = work and (work.state, work.entries) != (present.state, present.entries)
            if work and is_new and not any(self._is_like(number, one.work) for one in offers):
                offers.append(Offer(number, whence, work))
        return offers

    def _withdraw(self, number: object) -> Work | None:
        """Take an offer off the list, by default the first, along with any copies of it."""
        work = next((one.work for one in self.offers if number in (None, one.number)), None)
        if work:
            self._kept = {n: kept for n, kept in self._kept.items() if not self._is_like(n, work)}
        return work

    def _restore(self, number: object) -> None:
        if work := self._withdraw(number):
            self.take_up(work)
            self._is_worked_on = True
            self.restored.append(saving.to_json(work.state, self._bench.source.whole))
            self._bench.notice = Notice("Your work is back, and its models are fitted afresh.")

    @property
    def record(self) -> str:
        """For the browser to keep. Empty while there is nothing to add to what it has."""
        numbers = [number for number, (whence, _) in self._kept.items() if whence == _BROWSER]
        if not (self._is_worked_on or (self._is_touched and not numbers)):
            return ""
        source, work = self._bench.source.whole, self.present()
        if self._record is None or self._record[0] != (source, work, numbers):
            earlier = [self._kept[n][1] for n in numbers if not self._is_like(n, work)]
            self._record = (source, work, numbers), _record(_written(work, source), earlier)
        return self._record[1]
