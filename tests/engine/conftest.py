import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def growth(rng):
    """A simulated logistic curve that its data determine well."""
    x = np.linspace(0, 120, 24)
    return pd.DataFrame({"x": x, "y": 25 / (1 + np.exp(-0.12 * (x - 50))) + rng.normal(0, 0.5, 24)})


@pytest.fixture
def plots(rng):
    """Forty simulated plots that differ in height and timing, with ragged sampling."""
    g, x = np.repeat(np.arange(40), 14), np.tile(np.linspace(0, 120, 14), 40)
    mean = rng.normal(25, 3, 40)[g] / (1 + np.exp(-0.1 * (x - rng.normal(55, 6, 40)[g])))
    frame = pd.DataFrame({"plot": g, "half": np.arange(len(g)) % 2, "x": x})
    return frame.assign(y=mean + rng.normal(0, 0.4, len(g))).sample(frac=0.95, random_state=1)
