"""`nl.show`: results on the screen, in a notebook or a script."""

import sys
from typing import Any

import pandas as pd


def running_shell() -> Any:
    """IPython's shell, or None in a script, where IPython is not imported just to ask."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def show(*results: Any) -> None:
    """Display each result in a notebook. A script prints them, and passes over figures."""
    if running_shell() is not None:
        from IPython.display import display

        display(*results)
        return
    for result in results:
        if not hasattr(result, "savefig"):
            print(result.to_string() if isinstance(result, pd.DataFrame) else result, end="\n\n")
