"""Slow work: off the main thread, cancellable, and never shown for the wrong state."""

from threading import Event, Thread, current_thread, main_thread
from unittest import mock

import pytest

import nlwidgets as nl
from nlwidgets.api import suggesting
from nlwidgets.progress import Cancelled, track
from nlwidgets.workbench import results
from nlwidgets.workbench.jobs import Jobs
from nlwidgets.workbench.suggesting import MOST_SHOWN, suggested
from nlwidgets.workbench.verdict import verdict
from tests.workbench.benches import enzyme, send


class Gate:
    """Holds each fit until it is opened, while it reports progress."""

    def __init__(self, fit_spec):
        self.fit_spec, self.reached, self.opened, self.threads = fit_spec, Event(), Event(), []

    def __call__(self, *arguments):
        self.threads.append(current_thread())
        for _ in track(range(3000), "Waiting"):
            self.reached.set()
            if self.opened.wait(0.01):
                break
        return self.fit_spec(*arguments)


@pytest.fixture
def gate(monkeypatch):
    gate = Gate(results.fit_spec)
    monkeypatch.setattr(results, "fit_spec", gate)
    yield gate
    gate.opened.set()


def test_a_fit_runs_in_a_thread_reports_progress_and_can_be_cancelled(gate):
    bench = enzyme()
    bench.receive({"do": "fit"})
    assert gate.reached.wait(30)
    assert verdict(bench).text == "Fitting…"
    assert bench.jobs.progress[0] == "Fitting michaelis_menten"
    send(bench, "cancel")
    assert gate.threads[0] is not main_thread()
    assert bench.jobs.progress is None
    assert "cancelled" in verdict(bench).text
    gate.opened.set()
    send(bench, "move", values={"km": 0.1})
    send(bench, "desk", field="tab", value="summary")
    assert len(gate.threads) == 1
    send(bench, **verdict(bench).steps[0].message)
    assert bench.results.current.fit.converged


def test_a_fit_for_an_old_state_is_dropped_and_the_last_one_is_marked_stale(gate):
    bench, seen = enzyme(), []
    gate.opened.set()
    send(bench, "fit")
    gate.opened.clear()
    gate.reached.clear()
    bench.on_change = lambda: seen.append(bench.results.current and bench.results.current.fit.n)
    bench.receive({"do": "toggle_rows", "rows": [0]})
    assert gate.reached.wait(30)
    assert bench.results.is_stale
    assert bench.results.shown.fit.n == 23
    bench.receive({"do": "toggle_rows", "rows": [1]})
    gate.opened.set()
    bench.jobs.wait()
    assert seen == [None, None, 21]
    assert not bench.results.is_stale


def test_without_threads_the_work_is_done_in_line(gate, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(Thread, "start", refuse)
    gate.opened.set()
    bench = enzyme()
    bench.receive({"do": "fit"})
    assert bench.results.current.fit.converged
    assert gate.threads == [main_thread()]


def test_a_fit_does_not_wait_for_a_long_job():
    bench, finish = enzyme(), Event()

    def view():
        bench.jobs.later("long", lambda: finish.wait(30), "Waiting", is_long=True)

    bench.on_change = view
    bench.refresh()
    bench.receive({"do": "fit"})
    assert bench.jobs.collect(patience=20) and bench.results.current
    finish.set()
    bench.jobs.wait()


@pytest.mark.parametrize("fault", [ZeroDivisionError, SystemExit, GeneratorExit, Cancelled])
def test_whatever_ends_a_worker_is_shown_with_its_traceback(monkeypatch, fault):
    monkeypatch.setattr(results, "fit_spec", mock.Mock(side_effect=fault))
    bench = enzyme()
    send(bench, "fit")
    assert fault.__name__ in verdict(bench).text
    assert "Traceback" in verdict(bench).details
    assert not bench.jobs.is_busy


def test_without_threads_an_interrupt_of_the_kernel_cancels_the_fit(monkeypatch):
    monkeypatch.setattr(Thread, "start", mock.Mock(side_effect=RuntimeError))
    monkeypatch.setattr(results, "fit_spec", mock.Mock(side_effect=KeyboardInterrupt))
    bench = enzyme()
    bench.receive({"do": "fit"})
    assert "was cancelled" in verdict(bench).text


def test_suggestions_are_shown_as_they_arrive_and_end_as_those_of_suggest(monkeypatch):
    gate, fit_spec, calls = Gate(suggesting.fit_spec), suggesting.fit_spec, []

    def held_at_the_fifth(*arguments):
        calls.append(arguments)
        return (gate if len(calls) == 5 else fit_spec)(*arguments)

    monkeypatch.setattr(suggesting, "fit_spec", held_at_the_fifth)
    bench = enzyme()
    bench.jobs = Jobs(on_done=lambda: suggested(bench))
    assert suggested(bench) == ([], False)
    bench.jobs.run()
    assert gate.reached.wait(30)
    early, is_complete = suggested(bench)
    assert 0 < len(early) < 5 and not is_complete
    gate.opened.set()
    bench.jobs.wait()
    cards, is_complete = suggested(bench)
    whole = nl.suggest(nl.datasets.load("puromycin"), "conc", "rate")
    assert is_complete and [card.model for card in cards] == list(whole.model[:MOST_SHOWN])
