"""The wheel is complete, and works away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.reference import ROOT

FIRST_USE = """
import nlwidgets as nl
data = nl.datasets.load("puromycin").query("state == 'treated'")
fitter = nl.CurveFitter(data, x="conc", y="rate", model="michaelis_menten")
print(nl.__file__)
print(fitter.fit().params["vmax"])
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    (path,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    with ZipFile(path) as archive:
        yield archive


def test_the_wheel_holds_the_whole_package_and_nothing_else(wheel):
    packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert packed == {
        path.relative_to(ROOT).as_posix()
        for path in (ROOT / "nlwidgets").rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith(".")
    }
    assert packed >= {
        "nlwidgets/datasets/credits.toml",
        "nlwidgets/datasets/tables/puromycin.csv",
        "nlwidgets/widget/static/page.css",
        "nlwidgets/widget/static/page.js",
    }
    assert any(name.endswith("/LICENSE") for name in wheel.namelist())


def test_the_wheel_fits_a_curve_outside_the_checkout(wheel, tmp_path):
    wheel.extractall(tmp_path / "site")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    output = subprocess.check_output(
        [sys.executable, "-c", FIRST_USE], cwd=tmp_path, env=environment, text=True
    )
    home, vmax = output.splitlines()
    assert Path(home).is_relative_to(tmp_path)
    assert float(vmax) == pytest.approx(212.684, abs=1e-3)
