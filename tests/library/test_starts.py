from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from nlwidgets.library.linearising import TRANSFORMS, linearised_start
from tests.library.scenes import grid

FORMULA = "rate ~ michaelis_menten(conc)"


@pytest.fixture(scope="module")
def enzyme():
    return nl.datasets.load("puromycin").query("state == 'treated'")


def rss(data, vmax, km):
    return ((data.rate - vmax * data.conc / (km + data.conc)) ** 2).sum()


def test_all_five_ways_are_reported_with_their_sums_of_squares(enzyme):
    ranges = {"vmax": [150, 200, 250], "km": [0.01, 0.05, 0.2]}
    widget = SimpleNamespace(start={"vmax": 180, "km": 0.2})
    table = nl.starts(FORMULA, enzyme, typed={"vmax": 200, "km": 0.1}, dragged=widget, grid=ranges)
    assert table.index.tolist() == ["typed", "dragged", "linearised", "grid", "search"]
    values = table[["vmax", "km"]].to_numpy()
    slope, intercept = np.polyfit(enzyme.conc, enzyme.conc / enzyme.rate, 1)
    expected = [[200, 0.1], [180, 0.2], [1 / slope, intercept / slope], [200, 0.05]]
    np.testing.assert_allclose(values[:4], expected)
    np.testing.assert_allclose(table.rss, [rss(enzyme, *row) for row in values])
    np.testing.assert_allclose(table.rss_downhill, nl.fit(FORMULA, enzyme).rss)


def test_a_grid_solves_for_the_linear_parameters_that_it_leaves_out(enzyme):
    table = nl.starts("rate ~ V*conc/(K + conc)", enzyme, grid={"K": (0.001, 10)})
    assert table.index.tolist() == ["grid", "search"]
    best = table.loc["grid"]
    shape = enzyme.conc / (best.K + enzyme.conc)
    assert np.isclose(np.geomspace(0.001, 10, 25), best.K).any()
    assert pytest.approx(shape @ enzyme.rate / (shape @ shape)) == best.V


def test_groups_and_fixed_parameters_are_respected():
    data = nl.datasets.load("puromycin")
    table = nl.starts(
        FORMULA, data, by={"vmax": "state"}, fixed={"km": 0.06}, grid={"vmax": (1, 300)}
    )
    fit = nl.fit(FORMULA, data, by={"vmax": "state"}, fixed={"km": 0.06})
    assert table.columns[:-2].tolist() == fit.params.index.tolist()
    np.testing.assert_allclose(table.rss_downhill, fit.rss)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_gives_a_start_that_leads_to_the_curve(name):
    model = nl.models[name]
    x = grid(model.x_range, model.x_scale)
    data = pd.DataFrame({"x": x, "y": model(x, **model.example)})
    start = linearised_start(TRANSFORMS[name], x, data.y.to_numpy(), model.constants)
    if not any(word in str(TRANSFORMS[name]) for word in ("top", "bottom", "sqrt(y)")):
        assert start == pytest.approx(model.example, rel=1e-8)
    total = data.y.var() * len(data)
    assert ((model(x, **start) - data.y) ** 2).sum() < 0.5 * total
    assert nl.fit(f"y ~ {name}(x)", data, start=start, search=False).rss < 1e-12 * total


def test_there_is_no_linearised_row_where_the_transform_is_undefined():
    data = pd.DataFrame({"x": [1, 2, 3, 4], "y": [-8, -4.1, -2, -0.9]})
    assert nl.starts("y ~ exponential_decay(x)", data).index.tolist() == ["search"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": {"vmax": (1, 2)}}, "needs a range or a value for `km`"),
        ({"grid": {"Km": (1, 2)}}, "Did you mean `km`"),
        ({"grid": {"km": (1, None)}}, "list of finite numbers"),
        ({"grid": {"km": [-2, -1]}}, "outside the model's limits"),
        ({"grid": {"km": range(2000), "vmax": range(2000)}}, "4,000,000 points"),
        ({"typed": [200, 0.1]}, "takes values by name"),
        ({"typed": {"vmx": 1}}, "Did you mean `vmax`"),
    ],
)
def test_bad_input_names_its_cause(enzyme, options, message):
    with pytest.raises(nl.InputError, match=message):
        nl.starts(FORMULA, enzyme, **options)
