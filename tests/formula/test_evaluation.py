import itertools

import numpy as np
import pytest

from nlwidgets.formula.derive import gradient, is_linear, linear_parameters
from nlwidgets.formula.evaluate import evaluate, evaluate_with_slopes, from_json, to_json
from nlwidgets.formula.operations import FUNCTIONS, IMPLEMENTATIONS, SAFE_FORM_FUNCTIONS
from nlwidgets.formula.stable import stabilise
from nlwidgets.formula.tree import apply, param, var
from nlwidgets.library.model import position as tree_in_x
from tests.browser_maths import evaluate_in_browser
from tests.formula.oracle import Undefined, exact, exact_slope
from tests.formula.random_trees import PARAMETERS, random_cases

ALL_FUNCTIONS = FUNCTIONS | SAFE_FORM_FUNCTIONS
LEAVES = (*map(param, PARAMETERS), var("x"))
TWO_ARGUMENTS = "add sub mul div pow lt le gt ge eq ne min max add_slopes"
AWKWARD = [0, 1, -1, 2, -2, 0.5, -0.5, 1e-300, 1e-9, -1e-5, 700, -745, 800, np.inf, -np.inf, np.nan]
#: Where a logarithm or a wave passes through zero, its error counts absolutely.
NEAR_A_ZERO = {"logerfc": 1e-15} | dict.fromkeys(
    ["gammaln", "digamma", "besselj0", "besselj1"], 3e-14
)


def well_conditioned(tree, values, x):
    """Whether every step is real and of moderate size, so that doubles can be held to account."""
    try:
        exact(tree, values | {"x": x}, largest=1e4)
    except Undefined:
        return False
    return True


@pytest.mark.parametrize("seed", range(3))
def test_values_and_derivatives_agree_with_high_precision_arithmetic(seed):
    compared = 0
    for tree, values, xs in random_cases(seed, 250, functions=ALL_FUNCTIONS):
        for x in [x for x in xs if well_conditioned(tree, values, x)][:2]:
            value, slopes = evaluate_with_slopes(tree, {"x": x}, values, LEAVES)
            at = values | {"x": x}
            assert value == pytest.approx(float(exact(tree, at)), rel=1e-8, abs=1e-10), (tree, at)
            try:
                expected = [exact_slope(tree, at, leaf.value) for leaf in LEAVES]
            except Undefined:
                continue
            assert slopes == pytest.approx(expected, rel=1e-7, abs=1e-9), (tree, at)
            compared += 1
    assert compared > 200


@pytest.mark.parametrize("seed", range(3))
def test_the_browser_computes_random_trees_and_their_derivatives_alike(seed):
    compared = 0
    for tree, values, xs in random_cases(100 + seed, 200, functions=ALL_FUNCTIONS):
        trees = [tree, *gradient(tree, LEAVES)]
        theirs = evaluate_in_browser(to_json(trees), values, {"x": xs})
        ours = np.array([evaluate(one, {"x": xs}, values) for one in trees])
        assert (np.isnan(theirs[0]) == np.isnan(ours[0])).all(), tree
        sound = [well_conditioned(tree, values, x) for x in xs]
        np.testing.assert_allclose(
            theirs[:, sound], ours[:, sound], 1e-9, 1e-10, err_msg=repr(tree)
        )
        compared += sum(sound)
    assert compared > 300


@pytest.mark.parametrize("op", [op for op in IMPLEMENTATIONS if "voigt" not in op])
def test_the_browser_has_every_operation_with_numpys_special_cases(op):
    count = 3 if op == "where" else 2 if op in TWO_ARGUMENTS.split() else 1
    numbers = AWKWARD + np.linspace(-27, 27, 433).tolist() * (count == 1)
    columns = dict(
        zip("uvw", np.array([*itertools.product(numbers, repeat=count)]).T, strict=False)
    )
    tree = apply(op, *map(var, columns))
    (theirs,) = evaluate_in_browser(to_json([tree]), {}, columns)
    tolerance = 1e-10 if op.endswith("_slope") else 3e-13
    floor = NEAR_A_ZERO.get(op, 1e-300)
    np.testing.assert_allclose(theirs, evaluate(tree, columns, {}), rtol=tolerance, atol=floor)


@pytest.mark.parametrize("g", [0, 1e-6, 0.03, 1, 9, 70, 1e5])
def test_the_voigt_profile_and_its_slopes_are_exact_from_gaussian_to_lorentzian(g):
    tree, values = tree_in_x("voigt_profile(x, a, b)"), {"a": 1.3, "b": g}
    leaves = (var("x"), param("a"), param("b"))
    xs = [0, 0.4, -2, 5, 9, 15.5, -15.7, 30, 50.6, 50.8, 53, -400, 1e6]
    value, slopes = evaluate_with_slopes(tree, {"x": xs}, values, leaves)
    at = [values | {"x": x, "b": g or 1e-300} for x in xs]
    assert value == pytest.approx([float(exact(tree, one)) for one in at], rel=1e-12, abs=1e-58)
    for leaf, own in zip(leaves, slopes, strict=True) if g else ():
        expected = [exact_slope(tree, one, leaf.value) for one in at[1:]]
        assert own[1:] == pytest.approx(expected, rel=1e-7, abs=1e-13 * value[0])
    theirs = evaluate_in_browser(to_json([tree, *gradient(tree, leaves)]), values, {"x": xs})
    np.testing.assert_allclose(theirs, [value, *slopes], 1e-9, 1e-12 * value[0])


def test_a_program_reads_back_as_its_trees():
    trees = [tree for tree, _, _ in random_cases(7, 50)]
    assert from_json(to_json(trees)) == [stabilise(tree) for tree in trees]


@pytest.mark.parametrize(
    ("formula", "x", "value", "slopes"),
    [
        ("a*x**b", 0, 0, [0, 0]),
        ("1/(1 + (a/x)**b)", 0, 0, [0, 0]),
        ("a + sqrt(b*x)", 0, 2, [1, 0]),
        ("a/(1 + exp(-b*x))", -1e4, 0, [0, 0]),
        ("a*exp(b*x)/(1 + exp(b*x))", 1e4, 2, [1, 0]),
        ("a*log(1 + exp(b*x))", 1e4, 6e4, [3e4, 2e4]),
        ("x**b/(a**b + x**b)", 1e200, 1, [0, 0]),
        ("a*(1 - exp(-b*x))", 1e-20, 6e-20, [3e-20, 2e-20]),
        ("where(x > 0, a*log(x), b)", -1, 3, [0, 1]),
        ("a + (x > b)*a*sqrt(x - b)", 1, 2, [1, 0]),
        ("a*sinc(b*x)", 0, 2, [1, 0]),
        ("a*besselj1(b*x + b - 3)", 0, 0, [0, 1]),
    ],
)
def test_limits_are_taken_where_plain_arithmetic_fails(formula, x, value, slopes):
    got, got_slopes = evaluate_with_slopes(tree_in_x(formula), {"x": x}, {"a": 2, "b": 3}, "ab")
    np.testing.assert_allclose([got, *got_slopes], [value, *slopes], rtol=1e-12)


def test_parameters_found_to_be_linear_are_linear():
    checked = 0
    for tree, values, xs in random_cases(11, 800):
        names = linear_parameters(tree, tuple(sorted(tree.params)))
        moved = [values | {name: values[name] + step for name in names} for step in (0, 1, 2)]
        low, middle, high = (evaluate(tree, {"x": xs}, one) for one in moved)
        if names and np.isfinite([low, middle, high]).all():
            np.testing.assert_allclose(low + high, 2 * middle, atol=1e-9 * (1 + abs(high).max()))
            checked += 1
    assert checked > 30
    assert not is_linear(tree_in_x("a*b*x"), "ab")
