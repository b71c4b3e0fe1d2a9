import math
import pickle
import random

import numpy as np
import pytest
from scipy import special

import nlwidgets as nl
from nlwidgets.formula.parse import parse_expression
from nlwidgets.library.resolve import resolve
from tests.library.scenes import Scene

X = np.array([-2.0, -0.4, 0.3, 1.0, 2.5, 7.0])


def curve_of(text, columns=("x",), **options):
    return resolve(parse_expression(text), columns, **options)


def test_a_model_is_a_value():
    meanings = {"k": "rate", "a": "start"}
    model = nl.Model("decay", "a*exp(-k*x)", meanings=meanings, domain="k > 0")
    same = nl.Model("decay", "a*exp(-k*x)", meanings=dict(meanings), domain=["k > 0"])
    meanings.clear()
    assert model.parameters == ("k", "a")
    assert len({model, same, pickle.loads(pickle.dumps(model))}) == 1
    assert model != nl.Model("decay", "a*exp(-k*x)")


def test_a_model_computes_its_curve():
    q10 = nl.models["q10"]
    assert q10([20, 30], 2, q10=3) == pytest.approx([2, 6])
    assert q10(30, yref=2, q10=3, tref=30) == 2
    with pytest.raises(nl.InputError, match="needs a value for `p`"):
        nl.models["ligand_depletion"](1, ymax=1, kd=1)
    with pytest.raises(nl.InputError, match="Did you mean `yref`"):
        q10(1, y_ref=1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": "my model"}, "could not call"),
        ({"name": "exp"}, "could not call"),
        ({"formula": "a*t"}, "must use `x`"),
        ({"formula": "a*x*`z`"}, "cannot use `z`"),
        ({"formula": "a*expp(x)"}, "Did you mean `exp`"),
        ({"formula": np.exp}, "must be text"),
        ({"meanings": {"rat": "speed"}}, "`meanings` names `rat`.*Did you mean `rate`"),
        ({"domain": ["b > 0"]}, "`domain` names `b`"),
        ({"domain": ["x > 0"]}, "`domain` names `x`"),
        ({"domain": ["a != 0"]}, "not a range"),
        ({"domain": {"a": (0, 1)}}, "list of comparisons"),
        ({"usual_signs": {"a": 0}}, r"\+1 or -1"),
        ({"constants": {"a": math.nan}}, "finite numbers or None"),
        ({"computed_as": "a*x"}, "same parameters"),
        ({"handles": [nl.Handle("level", "a", y="top")]}, "A handle names `top`"),
        ({"x_range": (0, 1), "x_scale": "log"}, "positive on a log scale"),
    ],
)
def test_a_faulty_model_is_refused_with_its_cause(changes, message):
    with pytest.raises(nl.InputError, match=message):
        nl.Model(**{"name": "mine", "formula": "a*exp(-rate*x)"} | changes)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("knob", {}, "'level', a 'point' or a 'tangent'"),
        ("level", {}, "needs its height"),
        ("point", {"y": "a"}, "needs its place"),
        ("tangent", {"x": 0, "along": "x"}, "moves along 'y'"),
        ("point", {"x": 0, "along": "xy"}, "a parameter for each axis"),
    ],
)
def test_a_faulty_handle_is_refused_with_its_cause(kind, options, message):
    with pytest.raises(nl.InputError, match=message):
        nl.Handle(kind, "a", **options)


def test_a_damaged_saved_model_gives_a_model_or_an_input_error():
    rng, refused = random.Random(0), 0
    junk = [None, True, -1, 10**400, math.nan, "", "x", "((", [], [[]], ["k"], {}, {"k": []}, [{}]]
    for _ in range(1500):
        saved = nl.models[rng.choice(["richards", "q10", "hill"])].to_json()
        part = rng.choice([saved, saved, saved["handles"][0], saved["example"]])
        part[rng.choice([*part, "extra"])] = rng.choice(junk)
        try:
            assert nl.Model.from_json(saved)._repr_html_()
        except nl.InputError:
            refused += 1
    assert 1000 < refused < 1500


def test_a_users_text_stays_text_in_html():
    model = nl.Model("m", "a*x", meanings={"a": "<i>slope</i>"}, title="<u>", note="<s>")
    assert not any(tag in model._repr_html_() for tag in ("<i>", "<u>", "<s>"))


def test_clashing_names_are_numbered_and_keep_their_domains():
    curve = curve_of("gaussian(x) + gaussian(x) + s")
    assert curve.parameters == ("ymax_1", "x0_1", "s_1", "ymax_2", "x0_2", "s_2", "s")
    assert [set(one.margin.params) for one in curve.conditions] == [{"s_1"}, {"s_2"}]


@pytest.mark.parametrize(
    ("text", "variables"),
    [("logistic(x)", ("x",)), ("logistic(k)", ("k",)), ("logistic(log(k) - c)", ("k",))],
)
def test_a_column_named_like_a_parameter_is_a_column_only_where_nothing_else_is(text, variables):
    curve = curve_of(text, ["x", "k", "c"], forced=["c"])
    assert curve.variables == variables
    assert "k" in curve.parameters


def test_a_models_name_alone_is_not_taken_for_a_parameter():
    with pytest.raises(nl.InputError, match=r"as in `logistic\(day\)`"):
        curve_of("logistic")


def test_two_models_of_one_name_are_refused():
    with pytest.raises(nl.InputError, match="Two different models are named `m`"):
        curve_of("m(x)", own_models=[nl.Model("m", "a*x"), nl.Model("m", "a + x")])


def test_a_model_inherits_from_the_models_that_it_calls():
    model = nl.Model("lifted", "richards(x) + base", meanings={"base": "floor"})
    richards = nl.models["richards"]
    assert model.parameters == (*richards.parameters, "base")
    assert (model.domain, model.meanings["k"]) == (("v > 0",), "steepness")
    assert model.handles[0].y == "ymax + base"
    assert model(10, 25, 30, 50, 400, 1) == 1 + richards(10, 25, 30, 50, 400) > 2
    assert nl.Model.from_json(model.to_json()) == model


def test_models_add_and_multiply():
    line, decay = nl.models["linear"], nl.Model("decay", "a*exp(-k*x)")
    assert (line + decay).parameters == ("a_1", "b", "a_2", "k")
    assert (line + decay)(X, 1, 2, 3, 4) == pytest.approx(line(X, 1, 2) + decay(X, 3, 4))
    assert (decay * decay)(X, 1, 2, 3, 4) == pytest.approx(decay(X, 3, 6))


def test_the_papers_modifications_rebuild_its_figure_3():
    text, model = "x/(1 + x)", nl.models["hyperbola_step1"]
    for step, how in enumerate(["scale_x", "scale_y", "shift_x", "shift_y"], start=2):
        text, model = nl.modify(text, how), nl.modify(model, how)
        target = nl.models[f"hyperbola_step{step}"]
        values = target.example_values
        assert model(X, **values) == pytest.approx(target(X, **values))
        assert nl.as_model(text)(X, **values) == pytest.approx(target(X, **values))


@pytest.mark.parametrize(
    ("text", "how", "expected"),
    [
        ("logistic", "shift_y", "logistic(day) + d"),
        ("hill(day)", "power_x", "hill(day**n2)"),
        ("a + b*day", "scale_y", "a2*(a + b*day)"),
        ("exp(-k*`day`)", "shift_x", "exp(-k*(day - c))"),
    ],
)
def test_a_modification_adds_a_parameter_of_a_new_name(text, how, expected):
    assert nl.modify(text, how, x="day") == expected


def test_a_modified_model_keeps_its_handles():
    model = nl.modify(nl.models["michaelis_menten"], "shift_x")
    scene = Scene(f"{model.name}(x)", model.example | {"c": 0.2}, (0.2, 1.3), models=[model])
    assert scene.positions()[scene.index("km"), :2] == pytest.approx([0.27, 105])
    with pytest.raises(nl.InputError, match="Did you mean `shift_x`"):
        nl.modify(model, "shift x")


def accumulating(t, a, b, log=False):
    y = np.zeros_like(t)
    y += a
    y *= np.exp(-b * t)
    return np.log(y) if log else y + a


def masking(x, a, b):
    x = np.asarray(x, dtype=float)
    y, late = np.empty_like(x), x > a
    y[late] = b * x[late]
    y[~late] = a
    return y


def branching(x, a, b):
    if x < 0:
        return max(a, x) * math.exp(x)
    return a + math.atan(b * x) if x < a or b * x > 5 else a * b


TRACEABLE = [
    np.vectorize(branching),
    masking,
    accumulating,
    lambda x, a, b: a * special.expit(b * x) + special.erf(x) - special.ndtr(x / b),
    lambda x, a, b: np.where((x > 0) & ~(x >= a), b * x, np.clip(x, -1, b)),
    lambda x, a, b: np.clip(a * x, 0, np.inf) + (x > b) * np.float64(2) + abs(x) ** 0.5,
    lambda x, a, b: np.piecewise(x, [x < a], [lambda t: b * t, a * b]),
    lambda x, a, b: np.select([x < 0, x < a], [a, x], default=b) + np.heaviside(x - 1, 0.5),
    lambda x, a, b: np.polyval([a, b, 1], x) * np.sin(2 * np.pi * x / math.sqrt(2)),
    lambda x, a, b: a * np.exp(-b * np.asarray(x)) + 10 ** np.array(x),
    lambda x, a, b: np.logaddexp(a, b * x) + np.arcsinh(x) + np.cbrt(x) + np.arcsin(x / 9),
    lambda x, a, b=2.0: a * np.hypot(x, b),
]


@pytest.mark.parametrize("function", TRACEABLE, ids=range(len(TRACEABLE)))
def test_a_numpy_function_is_traced_into_the_same_curve(function):
    model = nl.as_model(function)
    assert model.parameters == ("a", "b")
    assert model(X, 2.2, 0.7) == pytest.approx(function(X, 2.2, 0.7), rel=1e-12)


def test_a_traced_function_keeps_its_name_and_its_order():
    def decay(t, k, top):
        return top * np.exp(-k * t)

    model = nl.as_model(decay)
    assert (model.name, model.formula, model.parameters) == ("decay", "top*exp(-k*x)", ("k", "top"))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, *p: p[0] * x, r"takes `\*p`, so it needs a start"),
        (lambda x: x, "must take x and then its parameters"),
        (lambda x, a, b: a * x, "does not use its parameter `b`"),
        ("logistc", "Did you mean `logistic`"),
        (3, "not int"),
    ],
    ids=range(5),
)
def test_what_is_no_model_says_why(function, message):
    with pytest.raises(nl.InputError, match=message):
        nl.as_model(function)


def test_names_and_text_become_models():
    assert nl.as_model("logistic") is nl.as_model("logistic(x)") is nl.models["logistic"]
    assert nl.as_model("a*x + b").parameters == ("a", "b")


def test_a_function_and_a_model_fit_as_their_formula_does():
    def saturating(s, top, half):
        return top * s / (half + s)

    data = nl.datasets.load("puromycin")
    expected = nl.fit("rate ~ top*conc/(half + conc)", data).params.to_dict()
    model = nl.Model("mine", "top*x/(half + x)", domain="half > 0")
    for fit in (
        nl.fit(saturating, data, x="conc", y="rate"),
        nl.fit("rate ~ mine(conc)", data, models=[model]),
    ):
        assert fit.params.to_dict() == pytest.approx(expected, rel=1e-6)


def test_a_model_of_two_columns_says_so_when_given_one():
    model = nl.Model("plane", "a*u + b*v", predictors=["u", "v"])
    assert list(model([[1, 2], [3, 4]], a=1, b=10)) == [31, 42]
    with pytest.raises(nl.InputError, match="an array for each of `u` and `v`"):
        model([1, 2, 3], a=1, b=10)
