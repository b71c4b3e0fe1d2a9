"""A cell names the variable that the user passed, and no other."""

import pytest

import nlwidgets as nl
from nlwidgets.data.table import Table
from nlwidgets.export.notebook import variable_of
from nlwidgets.workbench import exporting
from tests.cells import run_cells
from tests.export.runners import assert_same, fitted_on, notebook, run_fits
from tests.workbench.benches import bench_on

RATES = nl.datasets.load("puromycin")
MENTEN = "rate ~ Vm*conc/(K + conc)"


def found_by(statement):
    """What a statement leaves in `found`, in a notebook that has many names for one table."""
    names = dict.fromkeys(["before", "rates", "data", "fit", "_", "found"], RATES)
    holder = type("Holder", (), {"data": RATES})
    with notebook(**names, nl=nl, f=MENTEN, holder=holder, variable_of=variable_of) as namespace:
        exec(statement, namespace)
    return namespace["found"]


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("found = variable_of(rates)", "rates"),
        ("found = variable_of(data=rates)", "rates"),
        ("found = [variable_of(rates) for one in 'ab'][1]", "rates"),
        ("if len(before):\n    found = variable_of(rates)\n    len(data)", "rates"),
        ("def go():\n    return variable_of(rates)\nfound = go()", "rates"),
        ("def go(data):\n    return variable_of(data)\nfound = go(rates)", None),
        ("found = variable_of(rates.dropna())", None),
        ("found = variable_of(holder.data)", None),
        ("found = variable_of(fit)", None),
        ("found = variable_of(_)", None),
    ],
)
def test_the_variable_is_the_one_that_the_statement_passed(statement, name):
    assert found_by(statement) == name


def test_a_script_has_no_variable():
    assert variable_of(RATES) is None
    with notebook(rates=RATES):
        assert "fit_data" in nl.fit(MENTEN, RATES).to_code()


@pytest.mark.parametrize(
    ("call", "name"),
    [
        ("nl.fit(f, rates)", "rates"),
        ("nl.fit(f, rates).update(by='state')", "rates"),
        ("nl.fit(f, rates).update(data=data)", "data"),
        ("nl.fit(f, rates).update(data=rates[1:])", None),
        ("nl.fit_each(f, rates, 'state')['treated']", None),
    ],
)
def test_fits_remember_it(call, name):
    assert found_by(f"found = {call}").solution.problem.table.variable == name


def test_a_table_keeps_it_while_it_has_all_its_rows():
    table = Table(RATES, variable="rates")
    assert [table.snapshot().variable, Table(table).variable] == ["rates", "rates"]
    assert table.take([0, 1]).variable is None
    assert found_by("found = nl.fit_each(f, rates, 'state')").groups.table.variable == "rates"


@pytest.mark.parametrize("target", ["nlwidgets", "scipy", "widget"])
@pytest.mark.parametrize(
    ("now", "is_named"),
    [
        ({"rates": RATES.copy()}, True),
        ({"rates": RATES.assign(rate=RATES.rate + 1)}, False),
        ({"rates": RATES[["conc"]]}, False),
        ({"rates": 3}, False),
        ({}, False),
    ],
    ids=["read again", "changed", "column dropped", "no table", "deleted"],
)
def test_it_is_named_only_while_it_holds_the_data(now, is_named, target):
    bench = bench_on(Table(RATES, variable="rates"), "conc", "rate", "michaelis_menten")
    bench.edit("fit")
    bench.jobs.wait()
    with notebook(lookalike=RATES, **now):
        code = exporting.cell(bench, target)
    assert "lookalike" not in code
    assert ("rates" in code, "0.56" in code) == (is_named, not is_named)


def test_a_rival_on_another_table_names_its_own():
    other = RATES.assign(dose=2 * RATES.conc)
    fit = fitted_on(nl.fit(MENTEN, RATES), "a")
    rival = fitted_on(nl.fit("rate ~ power(dose)", other), "b")
    with notebook(b=other, a=RATES):
        code = fit.to_code(rivals=[rival])
    assert f'"{MENTEN}", a)' in code and '(dose)", b)' in code
    assert_same(run_fits(code, a=RATES, b=other).rivals[0], rival)


def test_in_a_real_shell_a_later_alias_is_not_named(tmp_path):
    cells = [
        "import nlwidgets as nl\nalias = None\nrates = nl.datasets.load('puromycin')",
        f"alias = rates\nfirst = nl.fit({MENTEN!r}, rates)\nlen(alias)",
        "assert ', rates)' in first.to_code() and 'alias' not in first.to_code()",
        f"assert 'fit_data' in nl.fit({MENTEN!r}, rates.dropna()).to_code()",
    ]
    run_cells(cells, tmp_path)
