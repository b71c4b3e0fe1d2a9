import random
from xml.etree import ElementTree

import pytest

from nlwidgets.errors import FormulaError, InputError
from nlwidgets.formula.evaluate import evaluate, evaluate_with_slopes
from nlwidgets.formula.mathml import to_mathml
from nlwidgets.formula.parse import MAX_LENGTH, parse_expression, parse_formula
from nlwidgets.formula.text import backticked, to_text
from nlwidgets.formula.tree import var
from nlwidgets.library.model import position as tree_in_x
from nlwidgets.library.resolve import resolve
from tests.formula.random_trees import random_cases

PIECES = [*"xxab12.0eE+-*/^(),~<>=`_ '\"[]\\\n\0é²٣−", "**", "exp(", "where(", "min(", "1e308"]
PIECES += ["logistic(", "linear(", "pi", "1e999", "lambda", "<=", "\ud800"]


def test_random_trees_survive_printing_and_parsing():
    for tree, _, _ in random_cases(1, 1500, depth=4):
        assert tree_in_x(to_text(tree)) is tree
        assert tree_in_x(to_text(tree, power="^")) is tree


def test_random_trees_typeset_as_well_formed_mathml():
    for tree, _, _ in random_cases(2, 200):
        assert ElementTree.fromstring(to_mathml(tree, var("y"))).tag == "math"


@pytest.mark.parametrize("name", ["dry mass (g)", "a`b", "pi", "2nd", "<b>&</b>", "µg/L", "x~y"])
def test_any_column_name_can_be_quoted_and_stays_text(name):
    tree = parse_expression(backticked(name))
    assert tree is var(name) is parse_expression(to_text(tree))
    assert "".join(ElementTree.fromstring(to_mathml(tree)).itertext()) == name


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-2^2", -4),
        ("2^3^2", 512),
        ("2**-1", 0.5),
        ("8/4/2", 1),
        ("1 - 2 - 3", -4),
        ("2*-.5e1", -10),
    ],
)
def test_precedence_is_that_of_mathematics(text, value):
    assert evaluate(parse_expression(text), {}, {}) == value


def mangled_formulas(seed):
    rng = random.Random(seed)
    for tree, _, _ in random_cases(seed, 1200):
        text = list(f"y ~ {to_text(tree)}")
        for _ in range(rng.randrange(3)):
            at = rng.randrange(len(text))
            text[at : at + rng.randrange(2)] = [rng.choice(PIECES)]
        yield "".join(text)
        yield "y ~" + "".join(rng.choices(PIECES, k=rng.randrange(8)))


@pytest.mark.parametrize("seed", range(2))
def test_any_text_gives_a_usable_curve_or_an_input_error(seed):
    accepted = refused = 0
    for text in mangled_formulas(seed):
        try:
            curve = resolve(parse_formula(text)[1], ["x", "y"])
        except InputError as error:
            assert 0 <= getattr(error, "position", 0) <= len(text)
            refused += 1
            continue
        variables, values = (
            dict.fromkeys(names, 1.5) for names in (curve.variables, curve.parameters)
        )
        evaluate_with_slopes(curve.tree, variables, values, curve.parameters)
        accepted += 1
    assert min(accepted, refused) > 400


@pytest.mark.parametrize(
    ("text", "advice", "position"),
    [
        ("y = a*x", "Put `~`", 2),
        ("y ~ 2x", "operator is missing", 5),
        ("y ~ np.exp(x)", "without a prefix", 6),
        ("y ~ a*(x + 1", "ends where `\\)`", 12),
        ("y ~ exp(x, 2)", "takes one argument", 4),
        ("y ~ where(x, 1, 2)", "needs a comparison", 11),
        ("a*x", "Name the response", 0),
    ],
)
def test_an_error_points_at_its_cause(text, advice, position):
    with pytest.raises(FormulaError, match=advice) as caught:
        parse_formula(text)
    assert caught.value.position == position


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("x" + " " * MAX_LENGTH, "longer than"),
        ("(" * 2000 + "x" + ")" * 2000, "nested more than"),
        ("-" * 2000 + "x", "nested more than"),
        ("x^" * 2000 + "x", "nested more than"),
        ("x+" * 2000 + "x", "chains more than"),
        ("+".join(f"a{i}*b{i}*c{i}*x" for i in range(167)), "at most 500 parameters"),
        ("+".join(["linear(x)"] * 101), "at most 100 models"),
        ("cubic(" * 19 + "x" + ")" * 19, "too long once its models are written out"),
    ],
    ids=range(8),
)
def test_limits_are_refused_clearly(text, limit):
    with pytest.raises(InputError, match=limit):
        resolve(parse_expression(text), ["x"])


def test_a_formula_just_within_the_limits_works():
    curve = resolve(parse_expression("+".join(f"a{i}*x" for i in range(100))), ["x"])
    values = dict.fromkeys(curve.parameters, 1)
    value, slopes = evaluate_with_slopes(curve.tree, {"x": 2}, values, curve.parameters)
    assert value == 200
    assert slopes.tolist() == [2] * 100
