"""The notebook cell that is running, by which a widget is known again after a kernel restart."""

from collections import Counter
from hashlib import blake2b
from secrets import token_hex
from typing import Any

from nlwidgets.export.showing import running_shell

#: How many widgets each run of a cell has made.
_made: Counter[str] = Counter()


def _request() -> dict[str, Any]:
    return getattr(running_shell(), "parent_header", None) or {}


def cell_id() -> str | None:
    """Where the host says it, as JupyterLab and Notebook 7 do."""
    return _request().get("metadata", {}).get("cellId")


def is_in_jupyter_notebook() -> bool:
    """Whether the request is from a notebook of JupyterLab or Notebook 7, which alone send this."""
    return "deletedCells" in _request().get("metadata", {})


def next_place() -> str:
    """The same for the first, second or any later widget of a cell, each time that it runs."""
    request = _request()
    if not (cell := cell_id() or request.get("content", {}).get("code")):
        return token_hex(8)
    _made[run := request["header"]["msg_id"]] += 1
    return blake2b(f"{_made[run]} {cell}".encode(errors="replace"), digest_size=8).hexdigest()
