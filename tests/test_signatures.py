"""Shift+Tab shows every argument with a type and a description, and each option arrives."""

import inspect
import re
from dataclasses import MISSING, FrozenInstanceError, fields
from unittest import mock

import numpy as np
import pytest

import nlwidgets as nl
from nlwidgets.api.options import FitOptions
from nlwidgets.api.smoothing import Loess
from nlwidgets.spec import FitSpec
from tests.export.runners import run_fits

RATES = nl.datasets.load("puromycin")
FORMULA = "rate ~ Vm*conc/(K + conc)"
OPTIONS = {"x", "y", *(one.name for one in fields(FitSpec))} - {"formula"}
#: `suggest` refuses these or has no use for them.
NOT_FOR_SUGGEST = {"start", "bounds", "random", "loss", "quasi", "keep_start", "name"}
METHODS = [one for name, one in inspect.getmembers(nl.Fit, inspect.isfunction) if name[0] != "_"]
PUBLIC = [nl.fit, nl.fit_each, nl.suggest, nl.starts, nl.compare, nl.loess, Loess.predict, *METHODS]
PUBLIC += [nl.CurveFitter.__init__]
SEED = 4242

CALLS = {
    "fit": lambda **options: nl.fit(FORMULA, RATES, **options).params,
    "fit_each": lambda **options: nl.fit_each(FORMULA, RATES, "state", **options).params,
    "suggest": lambda **options: nl.suggest(RATES, "conc", "rate", models="logistic", **options),
    "starts": lambda **options: nl.starts(FORMULA, RATES, **options),
    "update": lambda **options: nl.fit(FORMULA, RATES).update(**options).params,
}


def seeds_used(call):
    with mock.patch("numpy.random.default_rng", wraps=np.random.default_rng) as generator:
        call()
    return [made.args[0] for made in generator.call_args_list]


@pytest.mark.parametrize("function", PUBLIC, ids=lambda function: function.__qualname__)
def test_every_argument_has_a_type_and_is_described(function):
    assert function.__doc__
    for name, parameter in inspect.signature(function).parameters.items():
        if name != "self":
            assert parameter.kind is not parameter.VAR_KEYWORD
            assert parameter.annotation not in (parameter.empty, "Any"), name
            assert re.search(rf"`{name}[`=]|^ +{name}: ", function.__doc__, re.MULTILINE), name


@pytest.mark.parametrize(
    "function", [nl.fit, nl.fit_each, nl.starts, nl.Fit.update, nl.suggest, nl.CurveFitter]
)
def test_the_options_are_shown(function):
    shown = OPTIONS.intersection(inspect.signature(function).parameters)
    assert shown == (OPTIONS - NOT_FOR_SUGGEST if function is nl.suggest else OPTIONS)


def test_the_keywords_of_fit_agree_with_the_spec_and_the_shared_options():
    assert set(nl.fit.__kwdefaults__) == OPTIONS
    for one in fields(FitSpec)[1:]:
        assert nl.fit.__kwdefaults__[one.name] == (
            None if one.default in (MISSING, ()) else one.default
        )
    own, shared = (inspect.signature(function).parameters for function in (nl.fit, nl.starts))
    assert [own[name] for name in FitOptions.__annotations__] == [
        shared[name] for name in FitOptions.__annotations__
    ]


@pytest.mark.parametrize("call", CALLS)
def test_a_misspelt_option_is_refused_with_advice(call):
    with pytest.raises(nl.InputError, match=r"no option `wieghts`\. Did you mean `weights`\?"):
        CALLS[call](wieghts="1/conc")


@pytest.mark.parametrize("call", CALLS)
def test_none_means_the_default(call):
    options = dict.fromkeys(OPTIONS - {"x", "y", "models"})
    assert CALLS[call](**options).equals(CALLS[call]())


def test_update_keeps_what_is_left_out_and_resets_what_is_none():
    fit = nl.fit(FORMULA, RATES, seed=SEED, weights="1/conc")
    assert fit.update(weights=None).spec == FitSpec(FORMULA, seed=SEED)
    assert fit.update(seed=None).spec == FitSpec(FORMULA, weights="1/conc")


@pytest.mark.parametrize("call", CALLS)
def test_the_seed_reaches_the_search(call):
    assert SEED in seeds_used(lambda: CALLS[call](seed=SEED))


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("seed", [-1, 0.5, "1"])
def test_a_seed_must_be_a_whole_number(call, seed):
    with pytest.raises(nl.InputError, match="`seed` must be a whole number"):
        CALLS[call](seed=seed)


@pytest.mark.parametrize("seed", [SEED, np.int64(SEED)])
def test_the_exported_cell_keeps_the_seed(seed):
    code = nl.fit(FORMULA, RATES, seed=seed).to_code(data_name="df")
    assert f"seed={SEED}" in code
    assert SEED in seeds_used(lambda: run_fits(code, df=RATES))


def test_the_exported_cell_leaves_out_the_default_seed():
    assert "seed" not in nl.fit(FORMULA, RATES).to_code(data_name="df")


@pytest.mark.parametrize("name", ["solution", "params", "analysis", "note"])
def test_a_fit_cannot_be_changed(name):
    with pytest.raises(FrozenInstanceError):
        setattr(nl.fit(FORMULA, RATES), name, None)


def test_a_renamed_fit_keeps_what_was_computed():
    fit = nl.fit(FORMULA, RATES.assign(rate=RATES["rate"].mask(RATES.index == 0)), name="old")
    renamed = fit.rename("new")
    assert (fit.name, renamed.name, renamed.glance().index[0]) == ("old", "new", "new")
    assert [flag.code for flag in fit.flags] == ["rows_dropped"]
    assert renamed.flags is fit.flags and renamed.diagnostics() is fit.diagnostics()


def test_a_bootstrap_does_not_replace_the_default_one():
    fit = nl.fit(FORMULA, RATES)
    few = fit.bootstrap(50, seed=1).conf_int()
    default = fit.conf_int(method="bootstrap")
    assert default.equals(fit.bootstrap().conf_int()) and not default.equals(few)
