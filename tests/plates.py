"""A simulated plate of inhibitors, with a compound of each kind that has no plain EC50."""

import numpy as np
import pandas as pd

DOSES = np.repeat(10 / 3.0 ** np.arange(10)[::-1], 2)
KINDS = {
    "inactive": 100 + 0 * DOSES,
    "potent": 0 * DOSES,
    "half": 50 + 0 * DOSES,
    "partial": 100 / (1 + DOSES / 25),
    "empty": np.nan * DOSES,
}


def plate(active=10, kinds=tuple(KINDS)):
    rng = np.random.default_rng(2)
    places = enumerate(np.geomspace(0.02, 0.4, active), 1)
    curves = {f"c{number}": 100 / (1 + DOSES / ec50) for number, ec50 in places}
    curves |= {kind: KINDS[kind] for kind in kinds}
    od = np.concatenate([*curves.values()]) + rng.normal(0, 3, len(curves) * len(DOSES))
    compound = np.repeat(list(curves), len(DOSES))
    return pd.DataFrame({"compound": compound, "conc": np.tile(DOSES, len(curves)), "od": od})
