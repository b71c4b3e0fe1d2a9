"""Workbenches to test on, driven by the messages that the page sends."""

import nlwidgets as nl
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.opening import first_state
from nlwidgets.workbench.source import Source


def bench_on(data, x=None, y=None, model=None, **keywords):
    source = Source(nl.datasets.load(data) if isinstance(data, str) else data)
    return Workbench(source, first_state(source, x, y, model, keywords))


def growth(**keywords):
    return bench_on("xia_logistic", "Time", "N", "logistic", **keywords)


def enzyme(**keywords):
    return bench_on("puromycin", "conc", "rate", "michaelis_menten", **keywords)


def soybean(**keywords):
    return bench_on("soybean", "Time", "weight", "logistic", **keywords)


def send(bench, do, **arguments):
    """Send a message that must be accepted, and wait for what it starts."""
    bench.receive({"do": do, **arguments})
    assert bench.notice is None or bench.notice.tone != "error", bench.notice
    bench.jobs.wait()


def refused(bench, do, **arguments):
    """Send a message that must be refused and change nothing. Returns the reason."""
    before = bench.state
    bench.receive({"do": do, **arguments})
    assert bench.state is before
    assert bench.notice.tone == "error"
    assert not bench.notice.details, bench.notice.details
    return bench.notice.text


def start_of(bench):
    return bench.source.start(bench.state)


def fitted(bench):
    send(bench, "fit")
    return bench.results.current.fit


def settled(bench, view):
    """What a view gives once the slow results that it asks for have arrived."""
    seen = []
    bench.on_change = lambda: seen.append(view(bench))
    bench.refresh()
    bench.jobs.wait()
    bench.on_change = lambda: None
    return seen[-1]
