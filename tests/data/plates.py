"""A simulated assay of two compounds, with its replicates in columns."""

import numpy as np
import pandas as pd

REPS = ["A1", "A2", "A3"]
SETS = {"A": REPS, "B": ["B1", "B2"]}


def wide_plate():
    conc, rng = np.array([0, *np.geomspace(1e-10, 1e-6, 9)]), np.random.default_rng(3)
    wells = {
        name: rng.normal(5 + 90 / (1 + (conc / ic50) ** 1.2), 3).round(1)
        for series, ic50 in (("A", 3e-9), ("B", 2e-8))
        for name in SETS[series]
    }
    return pd.DataFrame({"conc": conc, **wells})


def long_form(plate, columns=(*SETS["A"], *SETS["B"])):
    long = plate.melt("conc", list(columns), var_name="column", value_name="od")
    return long.assign(series=long["column"].str[0])


def inhibited(levels=(0, 2, 5, 15), km=4.0):
    """Rates under competitive inhibition, in duplicate."""
    s, i = (own.ravel() for own in np.meshgrid([0.5, 1, 2, 4, 8, 16, 32] * 2, levels))
    rate = np.random.default_rng(int(km)).normal(100 * s / (km * (1 + i / 3) + s), 1.5)
    return pd.DataFrame({"s": s, "i": i, "v": rate.round(1)})
