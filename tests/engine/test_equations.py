"""Every way of forming and solving the normal equations gives what plain linear algebra gives."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from nlwidgets.api.fitting import make_spec
from nlwidgets.data.table import Table
from nlwidgets.engine.linalg.normal_equations import CHUNK, DENSE, Blocked
from nlwidgets.engine.lsq.levenberg_marquardt import CONVERGED, descend
from nlwidgets.engine.problem.building import build_problem
from nlwidgets.engine.problem.objective import Pin

START = {"ymax": 22.0, "k": 0.1, "tm": 55.0}
DESIGNS = [None, "g", {"ymax": "g"}, {"ymax": "g + h", "tm": "g"}]


@pytest.fixture(autouse=True)
def silence():
    """The engine's callers do this."""
    with np.errstate(all="ignore"):
        yield


def problem_of(rng, rows, by, sizes="ragged", **options):
    shares = {"ragged": np.arange(1, 31.0), "lopsided": np.append(60.0, np.ones(29))}.get(sizes)
    g = np.arange(rows) % 30 if shares is None else rng.choice(30, rows, p=shares / shares.sum())
    g[:240] = np.arange(240) % 30
    x = rng.uniform(0, 120, rows)
    y = rng.poisson(1 + (20 + g / 5) / (1 + np.exp(-0.12 * (x - 50))))
    table = Table(pd.DataFrame({"x": x, "y": y, "g": g, "h": rng.integers(3, size=rows)}))
    options |= {"by": by, "start": START}
    return build_problem(make_spec("y ~ logistic(x)", table, options), table)


def plain_gram(objective, theta):
    dense = replace(objective, mean=replace(objective.mean, blocks=()))
    columns = dense.stack(theta, np.zeros(len(theta), int)).transpose(1, 0, 2)
    return columns @ columns.transpose(0, 2, 1)


@pytest.mark.parametrize("by", DESIGNS)
@pytest.mark.parametrize("sizes", ["equal", "ragged", "lopsided"])
@pytest.mark.parametrize("rows", [600, 3 * CHUNK + 30])
def test_gram_matrices_and_steps(rng, rows, sizes, by):
    problem = problem_of(rng, rows, by, sizes)
    objective, form, sets = problem.objective, problem.objective.form, np.zeros(2, int)
    assert isinstance(form, Blocked) == (by is not None)
    theta = problem.start * rng.uniform(0.9, 1.1, (2, problem.mean.size))
    gram, plain = objective.gram(theta, sets), plain_gram(objective, theta)
    assert form.with_rows(gram, 0 * plain[:, :1]) == pytest.approx(plain, rel=1e-9)
    assert objective.value(theta, sets) == pytest.approx(plain[:, -1, -1], rel=1e-11)

    free = rng.random(theta.shape) < 0.9
    step = form.solve(gram, form.gradient(gram), form.scale(gram) * free, 1e-3)
    for found, moving, full in zip(step, free, plain, strict=True):
        system = full[:-1, :-1][np.ix_(moving, moving)]
        wanted = np.linalg.solve(system + 1e-3 * np.diag(np.diag(system)), full[:-1, -1][moving])
        assert found[moving] == pytest.approx(wanted, rel=1e-6)
        assert not found[~moving].any()
    assert form.times(gram, step) == pytest.approx((plain[:, :-1, :-1] @ step[..., None])[..., 0])


@pytest.mark.parametrize("by", DESIGNS)
@pytest.mark.parametrize("family", ["normal", "poisson"])
@pytest.mark.parametrize("rows", [1200, 3 * CHUNK + 30])
def test_projecting_the_linear_coefficients_leads_to_the_same_optimum(rng, rows, family, by):
    problem = problem_of(rng, rows, by, "equal", family=family)
    plain, projected = (
        descend(problem.objective, problem.start[None], project=project)
        for project in (False, True)
    )
    assert plain.status == projected.status == CONVERGED
    assert projected.value == pytest.approx(plain.value, rel=1e-11)
    assert projected.theta == pytest.approx(plain.theta, rel=1e-4, abs=1e-4)


def test_a_pin_ties_coefficients_of_different_blocks(rng):
    problem = problem_of(rng, 1200, {"ymax": "g"}, "equal")
    slopes = np.zeros((1, 1, problem.mean.size))
    slopes[..., [0, 7]] = 1, -1
    pin = Pin(lambda at, _: (at @ slopes[0].T, slopes), np.array([[3.0]]), np.array([[1e4]]))
    (theta,) = descend(replace(problem.objective, pin=pin), problem.start[None], damping=1e-9).theta
    assert theta[0] - theta[7] == pytest.approx(3, abs=1e-4)


@pytest.mark.parametrize("batch", [1, 5, 400])
@pytest.mark.parametrize("size", [1, 2, 6, 9])
def test_small_systems_in_any_number(rng, batch, size):
    stack = rng.normal(size=(size + 1, batch, 30)) * np.logspace(-6, 6, size + 1)[:, None, None]
    gram = DENSE.gram(stack)
    scale = DENSE.scale(gram)
    wanted = np.linalg.pinv(stack[:-1].transpose(1, 2, 0) * scale[:, None]) * scale[..., None]
    step = DENSE.solve(gram, DENSE.gradient(gram), scale, 0.0)
    assert step == pytest.approx((wanted @ stack[-1, ..., None])[..., 0], rel=1e-7)
    moves = DENSE.moves(gram, scale)
    inverse = moves * moves.diagonal(0, 1, 2)[:, :, None]
    assert inverse == pytest.approx(wanted @ wanted.transpose(0, 2, 1), rel=1e-7)
