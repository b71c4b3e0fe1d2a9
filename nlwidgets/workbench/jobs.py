"""Slow results by key: remembered, computed off the main thread, and cancellable.

A view asks for what it needs and draws a placeholder until it is there. Because a result is
filed under everything it depends on, one that arrives for an old state is simply never asked for.

A worker only files results. It draws and sends nothing, because some kernels lose a message from
a thread, or kill the thread. The kernel's own thread takes the results up, in `collect`.
"""

from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Condition, Event, Lock, Thread
from time import monotonic
from typing import Any, TypeVar

from nlwidgets.errors import InputError
from nlwidgets.progress import watched

Value = TypeVar("Value")
Progress = tuple[str, float]

REMEMBERED = 200
#: Drawing takes time from the work, and a page that keeps changing is hard to read.
_SECONDS_BETWEEN_INTERIMS = 0.3


class Stopped(InputError):
    """The user cancelled the work that this result needs."""

    def __init__(self, label: str) -> None:
        super().__init__(f"{label} was cancelled.")


class Memory(OrderedDict[Hashable, Any]):
    """The results last asked for. An error is remembered, and raised again, like any result."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size, self._lock = size, Lock()

    def file(self, key: Hashable, outcome: Any) -> Any:
        """Keep the outcome, unless the key has one already; return the one that is kept."""
        with self._lock:
            outcome = self.setdefault(key, outcome)
            self.move_to_end(key)
            if len(self) > self._size:
                self.popitem(last=False)
        return outcome

    def recall(self, key: Hashable, work: Callable[[], Value]) -> Value:
        outcome = self.get(key, self)
        if outcome is self:
            try:
                outcome = work()
            except InputError as error:
                outcome = error
        outcome = self.file(key, outcome)
        if isinstance(outcome, Exception):
            # Each raise adds frames, so it goes back to those of the first.
            raise outcome.with_traceback(vars(outcome).setdefault("_first", outcome.__traceback__))
        return outcome


@dataclass
class _Job:
    key: Hashable
    work: Callable[[], Any]
    label: str
    is_long: bool
    stop: Event = field(default_factory=Event)
    #: The share that is done, once it has begun.
    done: float | None = None
    #: What it has found so far, and when that was last news.
    interim: Any = None
    told_at: float = 0.0

    def outcome(self) -> Any:
        """Whatever ends the work is its outcome, so that nobody waits for it for ever."""
        self.done = 0.0
        try:
            with watched(lambda _, done: setattr(self, "done", done), self.stop):
                return self.work()
        except KeyboardInterrupt:
            return Stopped(self.label)
        except Exception as error:
            return error
        except BaseException as error:
            failure = RuntimeError(f"{self.label} was ended by {error!r}")
            failure.__cause__ = error
            return failure


class Jobs:
    """`on_done` is called by `collect`, and never from a worker."""

    def __init__(self, on_done: Callable[[], None]) -> None:
        self._on_done = on_done
        self._outcomes = Memory(REMEMBERED)
        self._pending: dict[Hashable, _Job] = {}
        self._asked: set[Hashable] = set()
        #: The labels of the cancelled work that has been asked for since the last census began.
        self.missed: dict[Hashable, str] = {}
        #: The lanes that have a worker, by whether their jobs are long.
        self._working: set[bool] = set()
        #: Whether a result has been filed that the views have not been drawn with.
        self._has_news = False
        self._is_closed = False
        #: While nobody is looking, nothing is worth a thread.
        self.is_paused = False
        self._guard = Condition()

    def _file(self, key: Hashable, outcome: Any) -> None:
        self._outcomes.file(key, outcome)
        self._pending.pop(key, None)

    def has(self, key: Hashable) -> bool:
        return key in self._outcomes

    def forget(self, key: Hashable) -> None:
        """For a large result that is wanted only once."""
        with self._guard:
            self._outcomes.pop(key, None)
            self.missed.pop(key, None)

    def now(self, key: Hashable, work: Callable[[], Value]) -> Value:
        """The result, computed in this thread if need be. Cancelled work stays so."""
        with self._guard:
            if taken_over := self._pending.pop(key, None):
                taken_over.stop.set()
        try:
            return self._outcomes.recall(key, work)
        finally:
            if taken_over:
                self._has_news = True

    def later(
        self, key: Hashable, work: Callable[[], Value], label: str, is_long: bool = False
    ) -> Value | None:
        """The result if it is ready; otherwise None, and the work is queued for `run`.

        Long jobs have a lane of their own, so that a fit never waits for a bootstrap.
        """
        with self._guard:
            if isinstance(self._outcomes.get(key), Stopped):
                self.missed[key] = label
            if key in self._outcomes:
                return self._outcomes.recall(key, work)
            self._asked.add(key)
            self._pending.setdefault(key, _Job(key, work, label, is_long))
            return None

    def tell(self, key: Hashable, interim: Any) -> None:
        """From within a job: what it has so far, for the views to draw while they wait."""
        with self._guard:
            if (job := self._pending.get(key)) is None or job.done is None:
                return
            job.interim = interim
            if monotonic() > job.told_at + _SECONDS_BETWEEN_INTERIMS:
                job.told_at, self._has_news = monotonic(), True
                self._guard.notify_all()

    def interim(self, key: Hashable) -> Any:
        """The last that a pending job has told, or None."""
        with self._guard:
            return job.interim if (job := self._pending.get(key)) else None

    @contextmanager
    def census(self) -> Iterator[None]:
        """Drop the pending work that nobody asks for again inside this block."""
        self._asked, self.missed, self._has_news = set(), {}, False
        yield
        with self._guard:
            for key in self._pending.keys() - self._asked:
                self._pending.pop(key).stop.set()

    @property
    def is_busy(self) -> bool:
        """Whether something that was asked for since the last census began is yet to come."""
        with self._guard:
            return self._has_news or not self._asked.isdisjoint(self._pending)

    @property
    def progress(self) -> Progress | None:
        """Of the job that is awaited first: a short one before a long one."""
        with self._guard:
            jobs = sorted(self._pending.values(), key=lambda job: (job.is_long, job.done is None))
        return (jobs[0].label, jobs[0].done or 0.0) if jobs and not self.is_paused else None

    def run(self) -> None:
        """Work through the queue: in threads, or in line where threads do not exist."""
        if self.is_paused:
            return
        with self._guard:
            idle = {job.is_long for job in self._pending.values()} - self._working
            self._working |= idle
        for lane in sorted(idle):
            try:
                Thread(target=self._work, args=(lane,), name="nlwidgets", daemon=True).start()
            except RuntimeError:
                self._work(lane, after_each=self.collect)

    def _next(self, lane: bool) -> _Job | None:
        with self._guard:
            waiting = [job for job in self._pending.values() if job.is_long == lane]
            if waiting and not self._is_closed:
                return waiting[0]
            self._working.discard(lane)
            if not self._working:
                self._guard.notify_all()
            return None

    def _work(self, lane: bool, after_each: Callable[[], object] = lambda: None) -> None:
        while job := self._next(lane):
            outcome = job.outcome()
            with self._guard:
                if job.stop.is_set():
                    continue
                self._file(job.key, outcome)
                self._has_news = True
                self._guard.notify_all()
            try:
                after_each()
            except BaseException:
                self._working.discard(lane)
                raise

    def collect(self, patience: float | None = 0) -> bool:
        """Call `on_done` if there are new results, or one comes within so many seconds."""
        with self._guard:
            self._guard.wait_for(lambda: self._has_news or not self._working, patience)
            has_news, self._has_news = self._has_news, False
        if has_news:
            self._on_done()
        return has_news

    def cancel(self) -> None:
        """Stop all pending work. Asking for it raises `Stopped` until `resume`."""
        with self._guard:
            for job in list(self._pending.values()):
                job.stop.set()
                self._file(job.key, Stopped(job.label))

    def resume(self, but: Collection[Hashable] = ()) -> None:
        with self._guard:
            for key, outcome in list(self._outcomes.items()):
                if isinstance(outcome, Stopped) and key not in but:
                    self._outcomes.pop(key, None)

    def wait(self) -> None:
        """Block until nothing is pending."""
        self.is_paused = False
        self.run()
        while self.collect(patience=None):
            pass

    def close(self) -> None:
        with self._guard:
            self._is_closed = True
            self.cancel()
            self._outcomes.clear()
