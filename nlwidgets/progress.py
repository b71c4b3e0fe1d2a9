"""Progress and cancellation of long work, without the work knowing who is watching."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from threading import Event
from time import monotonic
from typing import TypeVar

Item = TypeVar("Item")

_QUIET_SECONDS = 1.0


class Cancelled(Exception):
    """The watcher asked for the work to stop."""


@dataclass(frozen=True)
class _Watcher:
    report: Callable[[str, float], None]
    cancel: Event


_watcher: ContextVar[_Watcher | None] = ContextVar("watcher", default=None)
_tracking: ContextVar[bool] = ContextVar("tracking", default=False)


@contextmanager
def watched(report: Callable[[str, float], None], cancel: Event) -> Iterator[None]:
    """Send this thread's progress to `report(label, fraction)`, and stop once `cancel` is set."""
    token = _watcher.set(_Watcher(report, cancel))
    try:
        yield
    finally:
        _watcher.reset(token)


class _Deadline(Event):
    def __init__(self, seconds: float) -> None:
        self._end = monotonic() + seconds

    def is_set(self) -> bool:
        return monotonic() > self._end


def within(seconds: float, work: Callable[[], Item]) -> Item:
    """The result, or `Cancelled` at the first checkpoint after so many seconds."""
    with watched(lambda *_: None, _Deadline(seconds)):
        return work()


def is_watched() -> bool:
    return _watcher.get() is not None


def checkpoint() -> None:
    """Raise `Cancelled` if the watcher has asked for it."""
    watcher = _watcher.get()
    if watcher is not None and watcher.cancel.is_set():
        raise Cancelled


def track(items: Sequence[Item], label: str) -> Iterator[Item]:
    """Iterate with progress: to the watcher if there is one, else on a bar once it is slow."""
    if _tracking.get():
        yield from items
        return
    watcher, began, bar = _watcher.get(), monotonic(), None
    _tracking.set(True)
    try:
        for done, item in enumerate(items):
            checkpoint()
            if watcher is not None:
                watcher.report(label, done / len(items))
            elif bar is not None:
                bar.update()
            elif monotonic() - began > _QUIET_SECONDS:
                from tqdm.auto import tqdm

                bar = tqdm(total=len(items), initial=done, desc=label, leave=False)
            yield item
    finally:
        _tracking.set(False)
        if bar is not None:
            bar.close()
