"""The buttons under each table, which copy it for a spreadsheet or save it as CSV."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from hashlib import blake2b
from typing import Any

from nlwidgets.errors import InputError
from nlwidgets.export.spreadsheet import as_text

Rows = Callable[[], Iterable[Iterable[Any]]]

_COLLECTED: ContextVar[dict[str, Rows] | None] = ContextVar("sheets", default=None)
#: Without it, Excel reads a CSV file in the computer's own code page.
_MARK = "\ufeff"


def offered(markup: str, rows: Rows) -> str | None:
    """A key for the table that this markup shows, or None on a page that exports nothing."""
    if (collected := _COLLECTED.get()) is None:
        return None
    key = blake2b(markup.encode(errors="replace"), digest_size=6).hexdigest()
    collected[key] = rows
    return key


class Sheets:
    """The tables that are on the page now."""

    def __init__(self) -> None:
        self._rows: dict[str, Rows] = {}

    @contextmanager
    def collecting(self, is_allowed: bool) -> Iterator[None]:
        self._rows = {}
        token = _COLLECTED.set(self._rows if is_allowed else None)
        try:
            yield
        finally:
            _COLLECTED.reset(token)

    def text(self, key: object, is_file: bool) -> str:
        if not isinstance(key, str) or key not in self._rows:
            raise InputError("That table has just changed. Ask for it again.")
        return _MARK * is_file + as_text(self._rows[key](), "," if is_file else "\t")
