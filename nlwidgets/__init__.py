"""Nonlinear regression in Jupyter: drag a curve onto your data, fit it, export a cell."""

from importlib import import_module
from typing import Any

from nlwidgets.errors import FitWarning, InputError
from nlwidgets.version import __version__

# Each public name and its home. Nothing is imported until it is used, to keep start-up short.
_HOMES = {
    "fit": "api.fitting",
    "Fit": "api.result",
    "Flag": "inference.flag",
    "fit_each": "api.each",
    "fit_peaks": "api.peaks",
    "suggest": "api.suggesting",
    "compare": "api.comparing",
    "loess": "api.smoothing",
    "Model": "library.model",
    "Handle": "library.handles",
    "models": "library.registry",
    "systems": "library.named_systems",
    "modify": "library.composing",
    "as_model": "library.tracing",
    "starts": "api.starts",
    "show": "export.showing",
    "check_data": "export.fingerprint",
    "check_function": "export.functions",
    "CurveFitter": "widget.curve_fitter",
    "Exercise": "classroom.exercise",
    **dict.fromkeys(["Power", "Exponential", "ConstPower", "Constant", "PerGroup"], "variance"),
    **dict.fromkeys(["AR1", "CAR1", "CompoundSymmetry", "Binomial", "Random"], "spec"),
}

__all__ = ["FitWarning", "InputError", "__version__", "datasets"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return import_module("nlwidgets.datasets")
    if name not in _HOMES:
        raise AttributeError(f"module 'nlwidgets' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"nlwidgets.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
