"""The saved state, and messages from the page: both are checked, whatever they hold."""

import copy
import json
import os
import random
from pathlib import Path

import pytest

import nlwidgets as nl
from nlwidgets.workbench import saving
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.drawing import draw
from nlwidgets.workbench.edits import EDITS
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.verdict import verdict
from tests.workbench.benches import bench_on, enzyme, fitted, refused, send

FIXTURES = Path(__file__).parent / "states"
ODD_VALUES = [
    None,
    True,
    0,
    -1,
    3,
    1e308,
    -1e308,
    10**400,
    float("nan"),
    0.5,
    "",
    "x",
    "rate",
    "state",
]
ODD_VALUES += [
    "conc",
    "km",
    "a*(",
    "linear",
    "\x00",
    [],
    [1, 2],
    [[1, 2]],
    ["km"],
    {},
    {"km": 1e308},
]


def busy_bench():
    bench = enzyme(by={"vmax": "state"}, exclude=[3], bounds={"km": (0, None)}, variance=nl.Power())
    send(bench, "move", values={"vmax": 200.5, "km": 0.07})
    send(bench, "fit")
    send(bench, "add", value="a*x**b")
    send(bench, "rename", name=bench.state.selected, value="mine")
    send(bench, "set_view", field="log_x", value=True)
    send(bench, "zoom", x=[0.01, 2], y=[0, 250])
    return bench


@pytest.fixture(scope="module")
def bench():
    return busy_bench()


@pytest.fixture
def value(bench):
    return saving.to_json(bench.state, bench.source)


def test_json_text_and_files_give_an_equal_state(bench, value, tmp_path):
    saving.save(value, tmp_path / "state.json")
    assert json.loads(json.dumps(value, allow_nan=False)) == value
    for given in (value, json.dumps(value), tmp_path / "state.json", str(tmp_path / "state.json")):
        assert saving.load(given, Source(nl.datasets.load("puromycin"))) == (bench.state, None)


@pytest.mark.parametrize("version", range(1, saving.VERSION + 1))
def test_a_file_of_each_version_still_gives_its_fit(version):
    data = nl.datasets.load("puromycin")
    state, warning = saving.load(FIXTURES / f"version{version}.json", source := Source(data))
    options = {"by": {"vmax": "state"}, "exclude": [3], "variance": nl.Power()}
    expected = nl.fit("rate ~ michaelis_menten(conc)", data, **options).params.to_dict()
    assert (warning, state.selected, len(state.candidates)) == (None, "mine", 2)
    found = Workbench(source, state).chosen_fit().fit.params.to_dict()
    assert found == pytest.approx(expected, rel=1e-5)


def test_older_versions_pass_through_their_migrations(bench, value, monkeypatch):
    value["old"] = value.pop("settings")
    monkeypatch.setattr(saving, "VERSION", 2)
    monkeypatch.setitem(saving.MIGRATIONS, 1, lambda old: {"settings": old.pop("old"), **old})
    assert saving.load(value, bench.source)[0] == bench.state


def test_half_a_character_is_damage(bench, value):
    value["settings"]["candidates"][1]["name"] = "\ud800"
    with pytest.raises(nl.InputError, match="damaged"):
        saving.load(json.dumps(value), bench.source)


def test_a_newer_version_says_to_upgrade(bench, value):
    with pytest.raises(nl.InputError, match="newer nlwidgets"):
        saving.load({**value, "version": saving.VERSION + 1}, bench.source)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"format": "nlwidgets-st', "not valid JSON"),
        (b"\xff\xfe\xfa", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b'{"cells": []}', "not a state"),
        (b" " * (saving.MAX_BYTES + 1), "larger than 20 MB"),
        (None, "cannot be read"),
    ],
    ids=["cut", "binary", "deep", "other", "huge", "absent"],
)
def test_bad_files(bench, tmp_path, content, message):
    if content is not None:
        (tmp_path / "state.json").write_bytes(content)
    with pytest.raises(nl.InputError, match=message):
        saving.load(tmp_path / "state.json", bench.source)


def test_other_data_are_noticed(value):
    data = nl.datasets.load("puromycin")
    with pytest.raises(nl.InputError, match=r"does not match the data.*Did you mean `rates`"):
        saving.load(value, Source(data.rename(columns={"rate": "rates"})))
    state, warning = saving.load(value, Source(data.assign(rate=data["rate"] + 1)))
    assert "`rate` had other values" in warning
    assert state.excluded == ()
    assert "23 rows, and now 20" in saving.load(value, Source(data.head(20)))[1]
    assert saving.load(value, Source(data.assign(unused=1)))[1] is None


def test_a_failed_save_leaves_the_old_file_and_no_other(value, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "state.json").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(nl.InputError, match="No space left"):
        saving.save(value, tmp_path / "state.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


def test_a_damaged_state_is_refused_or_can_be_drawn(bench, value):
    chance, outcomes = random.Random(0), []
    for _ in range(600):
        damaged = copy.deepcopy(value)
        holder, key = chance.choice(list(places(damaged)))
        if chance.random() < 0.2:
            del holder[key]
        else:
            holder[key] = chance.choice(ODD_VALUES)
        try:
            state, _ = saving.load(damaged, bench.source)
        except nl.InputError:
            outcomes.append("refused")
            continue
        opened = Workbench(bench.source, state)
        assert verdict(opened).text
        assert draw(opened).x.ticks() is not None
        outcomes.append("opened")
    assert outcomes.count("refused") > 300
    assert outcomes.count("opened") > 30


def test_any_message_is_obeyed_or_refused_with_a_reason():
    chance, bench = random.Random(1), enzyme()
    bench.on_change = lambda: (draw(bench), verdict(bench))
    bench.jobs.run = lambda: None
    fields = ["log_y", "span", "group", "held", "weights", "trials", "family", "variance", "random"]
    for _ in range(1500):
        name = chance.choice(list(EDITS))
        wanted = list(EDITS[name].change.__annotations__)[2:-1]
        given = {n: chance.choice(fields if n == "field" else ODD_VALUES) for n in wanted}
        bench.receive({"do": name, **given})
        assert not (bench.notice and bench.notice.details), (name, given, bench.notice.details)
        bench.discard()
    assert bench.can_undo


@pytest.mark.parametrize("message", [None, [], "fit", {}, {"do": 1}, {"do": "eval"}, {1: 2}])
def test_messages_that_are_not_edits(message):
    bench = enzyme()
    bench.receive(message)
    assert (bench.notice.tone, bench.notice.details, bench.can_undo) == ("error", "", False)


def test_hidden_controls_and_a_locked_fit_are_enforced_in_the_kernel():
    bench = enzyme()
    bench.hidden = frozenset({"guess", "model", "start"})
    bench.fit_lock = lambda bench: None if bench.state.draft.start else "Drag the curve first."
    refused(bench, "guess")
    refused(bench, "set_model", value="linear")
    refused(bench, "desk", field="tab", value="start")
    assert refused(bench, "fit") == refused(bench, "add", value="linear") == "Drag the curve first."
    send(bench, "move", values={"km": 0.1})
    assert fitted(bench).converged


def test_a_state_saved_while_nd_counted_as_missing_keeps_its_fit():
    data = nl.datasets.load("puromycin").astype({"rate": str})
    data.loc[[2, 5], "rate"] = "ND"
    source = Source(data)
    bench = bench_on(data, "conc", "rate", "michaelis_menten", exclude=[2, 5])
    expected, saved = fitted(bench), saving.to_json(bench.state, source)
    assert saving.load(saved, source)[1] is None
    del saved["settings"]["excluded"], saved["data"]["has_undetected"]
    state, warning = saving.load(saved, source)
    assert "2 rows with `ND`" in warning
    assert fitted(Workbench(source, state)).params.equals(expected.params)


def test_a_state_warns_of_groups_that_differ_only_in_their_capitals():
    data = nl.datasets.load("puromycin").astype({"state": object})
    data.loc[:5, "state"] = "Treated"
    bench = bench_on(data, "conc", "rate", "michaelis_menten", by="state")
    _, warning = saving.load(saving.to_json(bench.state, bench.source), bench.source)
    assert "`Treated` and `treated`" in warning
