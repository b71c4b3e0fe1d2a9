"""Example tables, and the credit due for each."""

import tomllib
from importlib.resources import files

import pandas as pd

from nlwidgets.errors import InputError, did_you_mean

__all__ = ["available", "load"]

_FOLDER = files(__name__)
_CREDITS = tomllib.loads((_FOLDER / "credits.toml").read_text(encoding="utf-8"))


def available() -> pd.DataFrame:
    """A row for each table that `load` knows: its description, credit and licence."""
    return pd.DataFrame.from_dict(_CREDITS, orient="index").rename_axis("name")


def load(name: str) -> pd.DataFrame:
    """A fresh copy of an example table, with its description, credit and licence in `.attrs`."""
    if not isinstance(name, str) or name not in _CREDITS:
        advice = did_you_mean(name, _CREDITS) or f" Choose from {', '.join(_CREDITS)}."
        raise InputError(f"There is no example table `{name}`.{advice}")
    with (_FOLDER / "tables" / f"{name}.csv").open("rb") as file:
        # One of the corncrakes' diets is called "None", which pandas would take for missing.
        frame = pd.read_csv(file, keep_default_na=False)
    frame.attrs.update(_CREDITS[name])
    return frame
