"""The wheel is complete, and works away from the checkout."""

import os
import subprocess
import sys
from email import message_from_bytes
from pathlib import Path
from zipfile import ZipFile

import pytest
from hatchling.builders.wheel import WheelBuilder

import nlwidgets as nl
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


def test_the_wheel_states_the_terms_of_every_table(wheel):
    files = {name.partition(".dist-info/")[2]: name for name in wheel.namelist()}
    expression = message_from_bytes(wheel.read(files["METADATA"]))["License-Expression"]
    sections = wheel.read(files["licenses/NOTICE"]).decode().split("\n\n")
    terms = {
        "GPL-2 or GPL-3": "GPL-2.0-only OR GPL-3.0-only",
        "GPL-2 or later": "GPL-2.0-or-later",
        "Figures from a published text; no licence stated.": "LicenseRef-Published-Figures",
        "Public domain.": "LicenseRef-Public-Domain",
    }
    for name, licence in nl.datasets.available()["licence"].items():
        if licence != "BSD-3-Clause":
            (section,) = (text for text in sections if f" {name}.csv" in text)
            assert terms[licence] in section and terms[licence] in expression
    assert expression.startswith("BSD-3-Clause AND ")
    assert {"licenses/LICENSES/GPL-2.0.txt", "licenses/LICENSES/GPL-3.0.txt"} <= set(files)


def test_the_wheel_fits_a_curve_outside_the_checkout(wheel, tmp_path):
    wheel.extractall(tmp_path / "site")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    output = subprocess.check_output(
        [sys.executable, "-c", FIRST_USE], cwd=tmp_path, env=environment, text=True
    )
    home, vmax = output.splitlines()
    assert Path(home).is_relative_to(tmp_path)
    assert float(vmax) == pytest.approx(212.684, abs=1e-3)
