"""Random widget states: each one's cell gives the same numbers in a fresh interpreter."""

import json
import pickle
import subprocess
import sys
from random import Random

import pandas as pd

import nlwidgets as nl
from nlwidgets.data.table import Table
from nlwidgets.workbench import exporting, saving
from tests.export.runners import assert_tidy, notebook
from tests.workbench.benches import bench_on

STATES = 24
MODELS = ["logistic", "gompertz", "michaelis_menten", "power", "a*x/(b + x) + c", "quadratic"]
ERRORS = [
    ("variance", "power"),
    ("variance", "per_group"),
    ("correlation", "ar1"),
    ("correlation", "compound"),
    ("loss", "huber"),
    ("family", "gamma"),
    ("weights", "1/Time"),
]
#: Only the first two cells draw, since figures take most of a cell's time.
FRESH = """
import contextlib, io, pickle, sys
found = []
for at, (code, df) in enumerate(pickle.load(sys.stdin.buffer)):
    names = {"df": df}
    with contextlib.redirect_stdout(io.StringIO()):
        exec(code if at < 2 else code[: code.index("nl.show(")], names)
    found.append((names["fit"].params, names["fit"].se, names.get("comparison")))
pickle.dump(found, sys.stdout.buffer)
"""


def random_frame(random):
    plots = nl.datasets.load("soybean").query("Year == 1988")
    data = plots[plots.Plot.str[-1] < "4"].sample(frac=1, random_state=random.randrange(1000))
    days = pd.Timestamp("2024-05-01") + pd.to_timedelta(data.Time, unit="D")
    pairs = pd.MultiIndex.from_arrays([data.Plot, data.Time], names=[None, None])
    index = random.choice([data.index, [0] * len(data), days.to_numpy(), pairs])
    return data.assign(day=days).set_axis(index).replace({"Variety": {"F": 'F "1"\n<b>'}})


def random_message(random, bench):
    start = bench.source.start(bench.state)
    coefficient = random.choice(list(start))
    name, field = coefficient.partition("[")[0], random.choice(ERRORS)
    limit = str(start[coefficient] + abs(start[coefficient]) * random.uniform(-0.1, 1))
    return random.choice(
        [
            {"do": "set_model", "value": random.choice(MODELS), "refit": True},
            {"do": "add", "value": random.choice(MODELS)},
            {
                "do": "set_start",
                "values": {coefficient: start[coefficient] * random.uniform(0.7, 1.3)},
            },
            {"do": "fix", "name": name, "value": True},
            {"do": "bound", "name": name, "side": "upper", "value": limit},
            {"do": "toggle_rows", "rows": random.sample(range(len(bench.source.table)), 2)},
            {"do": "set_group", "value": "Variety"},
            {"do": "share", "name": name, "value": "shared"},
            {"do": "set_errors", "field": field[0], "value": field[1]},
            {"do": "set_random", "name": name, "value": True},
            {"do": "set_search", "value": False},
        ]
    )


def random_bench(seed):
    """Messages that the widget refuses change nothing, as for a user."""
    random = Random(seed)
    bench = bench_on(
        Table(random_frame(random), variable="df"),
        random.choice(["Time", "Time", "day"]),
        "weight",
        "logistic",
    )
    bench.edit("fit")
    for _ in range(7):
        bench.receive(random_message(random, bench))
    bench.receive({"do": "fit"})
    bench.jobs.wait()
    return bench


def test_random_states(tmp_path):
    cells, expected = [], []
    for seed in range(STATES):
        bench = random_bench(seed)
        saved = json.loads(json.dumps(saving.to_json(bench.state, bench.source)))
        assert saving.load(saved, bench.source) == (bench.state, None)
        if bench.results.current is not None:
            fit, data = bench.chosen_fit().fit, random_frame(Random(seed))
            with notebook(df=data):
                cells.append((exporting.cell(bench, embed_data=seed % 2 == 1), data))
            rivals = [other.fit for other in bench.fits() if other.fit is not fit]
            expected.append((fit.params, fit.se, nl.compare(fit, *rivals) if rivals else None))
        bench.close()
    assert len(cells) > 0.8 * STATES
    assert 0 < sum("fit_data" in code for code, _ in cells) < len(cells)
    written = "".join(code for code, _ in cells)
    for option in [
        "start",
        "fixed",
        "bounds",
        "exclude_rows",
        "by",
        "variance",
        "random",
        "search",
        "origin",
        "keep_start",
    ]:
        assert f" {option}=" in written, option

    command = [sys.executable, "-W", "error:The data have changed", "-c", FRESH]
    done = subprocess.run(command, input=pickle.dumps(cells), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    for (params, se, table), wanted in zip(pickle.loads(done.stdout), expected, strict=True):
        pd.testing.assert_series_equal(params, wanted[0], rtol=1e-8, atol=0)
        pd.testing.assert_series_equal(se, wanted[1], rtol=1e-8, atol=0)
        assert (table is None) == (wanted[2] is None)
        if table is not None:
            pd.testing.assert_frame_equal(table, wanted[2], rtol=1e-8, atol=0)
    assert_tidy([code for code, _ in cells], tmp_path)
