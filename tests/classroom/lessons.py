"""An exercise of each kind, and a student who works on it through the page's messages."""

from functools import cache

import numpy as np

import nlwidgets as nl
from nlwidgets.classroom.attempt import Attempt, opening_state
from nlwidgets.workbench.bench import Workbench

ENZYME = {
    "model": "michaelis_menten",
    "truth": {"vmax": (150, 250), "km": (0.05, 0.2)},
    "x": [0.02, 0.06, 0.1, 0.2, 0.6, 1.1],
    "noise": 5,
    "seed": 7,
}
OPTIONS = {
    "match": ENZYME,
    "start": {
        "model": "a*exp(-((x - m)/s)**2)",
        "truth": {"a": (5, 10), "m": (20, 40), "s": (2, 4)},
        "x": np.arange(0, 60, 1.5),
        "noise": 0.3,
    },
    "choose": ENZYME
    | {"x": np.linspace(0.02, 1.1, 16), "candidates": ["linear", "a*x/(b + x) + c"]},
    "diagnose": ENZYME | {"x": np.repeat([0.01, 0.02, 0.05, 0.1, 0.3, 1.1], 8)},
    "estimate": ENZYME | {"quantity": "vmax/km"},
}


def written(task, **changes):
    return nl.Exercise(f"A task: {task}.", task=task, **OPTIONS[task] | changes)


@cache
def exercise(task):
    return written(task)


def attempt_at(sheet):
    return Attempt(sheet, Workbench(sheet.source, opening_state(sheet)))
