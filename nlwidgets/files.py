"""Saving what users ask for, with a refusal that names the file and the cause."""

import os
from pathlib import Path

from nlwidgets.errors import InputError


def checked_path(path: object, what: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"The {what}'s path must be text, not a {type(path).__name__}.")
    return Path(path)


def save_text(text: str, path: object, what: str) -> None:
    target = checked_path(path, what)
    try:
        target.write_text(text, encoding="utf-8", errors="replace")
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"The {what} cannot be saved as `{path}`: {cause}.") from error
