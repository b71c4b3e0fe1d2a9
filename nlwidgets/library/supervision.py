"""Running a user's function at values that they never tried, without its harming the session.

There it may warn, print, or never return, as an explicit ODE solver does at a huge rate. Whatever
is done about that here touches only the thread that is inside the function.
"""

import os
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, cast

import numpy as np

from nlwidgets.progress import is_watched

_LOOK_EVERY = 0.02
_IDLE_LOOKS = 25


class Overdue(BaseException):
    """A call took too long. It is no `Exception`, so that the function cannot catch it."""


_running: dict[int, "Supervised"] = {}
_lock = threading.Lock()
_watchdog: list[threading.Thread] = []
_hushing = ContextVar("hushing", default=False)


@contextmanager
def hushed() -> Iterator[None]:
    """Inside this block, what a user's function prints is dropped."""
    token = _hushing.set(True)
    try:
        yield
    finally:
        _hushing.reset(token)


class _Inside:
    """Stands for the pattern in a filter of warnings."""

    @staticmethod
    def match(_: str) -> bool:
        return threading.get_ident() in _running


_FILTER: Any = ("ignore", _Inside(), Warning, None, 0)


class _Hushed:
    """Stands for `sys.stdout`. Under a widget, what a function prints would land in any cell."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def write(self, text: str) -> Any:
        own = _running.get(threading.get_ident())
        return len(text) if own and own.is_hushed else self.stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def _interrupt(thread: int, error: type[BaseException] | None) -> None:
    with suppress(ImportError, AttributeError):  # Only CPython can.
        import ctypes

        raised = None if error is None else ctypes.py_object(error)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), raised)


def _watch() -> None:
    """Processor time counts, so that a busy or sleeping machine interrupts nothing."""
    idle = 0
    while True:
        time.sleep(_LOOK_EVERY)
        with _lock:
            idle, now = 0 if _running else idle + 1, time.process_time()
            if idle > _IDLE_LOOKS:
                _watchdog.clear()
                return
            for thread, one in _running.items():
                if one.calls != one.seen[0]:
                    one.seen = one.calls, now
                elif now - one.seen[1] > one.seconds and one.is_calling:
                    one.seen, one.was_interrupted = (one.calls, now), True
                    _interrupt(thread, Overdue)


def _forget_threads() -> None:
    global _lock
    _lock = threading.Lock()
    _watchdog.clear()
    _running.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


class Supervised:
    """A block in which `run` calls the function, and each call may take so many seconds."""

    def __init__(self, seconds: float, is_hushed: bool = False) -> None:
        self.seconds, self.is_hushed = seconds, is_hushed or _hushing.get() or is_watched()
        self.calls, self.seen = 0, (-1, 0.0)
        self.is_calling = self.was_interrupted = False
        self._floats = np.errstate(all="ignore")

    def run(self, work: Any, *arguments: Any) -> Any:
        self.calls += 1
        try:
            self.is_calling = True
            result = work(*arguments)
            self.is_calling = False
        except Overdue:
            self.is_calling = False
            raise TimeoutError(f"it had not returned after {self.seconds:.2g} s") from None
        finally:
            self.is_calling = False
        return result

    def __enter__(self) -> "Supervised":
        self._floats.__enter__()
        self._filters = cast(list[Any], warnings.filters)
        with _lock:
            self._outer = _running.get(threading.get_ident())
            _running[threading.get_ident()] = self
            self._filters.insert(0, _FILTER)
            if self.is_hushed and not isinstance(sys.stdout, _Hushed):
                sys.stdout = _Hushed(sys.stdout)
            if not _watchdog and self.seconds < np.inf:
                _watchdog.append(threading.Thread(target=_watch, name="nlwidgets", daemon=True))
                with suppress(RuntimeError):  # There are no threads here.
                    _watchdog[0].start()
        return self

    def __exit__(self, *_: object) -> None:
        with _lock:
            del _running[thread := threading.get_ident()]
            if self._outer:
                _running[thread] = self._outer
            if self.was_interrupted:
                _interrupt(thread, None)
            if _FILTER in self._filters:
                self._filters.remove(_FILTER)
            if not _running and isinstance(sys.stdout, _Hushed):
                sys.stdout = sys.stdout.stream
        self._floats.__exit__(None, None, None)
