"""The format version that every stored state, sheet and answer carries."""

from collections.abc import Callable, Mapping
from typing import Any

from nlwidgets.errors import InputError
from nlwidgets.version import __version__

#: For each older version, the function that turns its value into the next version's.
Migrations = Mapping[int, Callable[[dict[str, Any]], dict[str, Any]]]


def up_to_date(
    value: Mapping[str, Any], kind: str, current: int, migrations: Migrations
) -> dict[str, Any]:
    """The value in the current version's form. `kind` is what a refusal calls it."""
    version = value.get("version")
    if type(version) is int and version > current:
        raise InputError(
            f"The {kind} was made by a newer nlwidgets, in format version {version}. This one "
            f"({__version__}) reads up to version {current}: upgrade it to open the {kind}."
        )
    if type(version) is not int or (version != current and version not in migrations):
        raise InputError(f"The {kind} is damaged: it has no known `version`.")
    migrated = dict(value)
    for older in range(version, current):
        migrated = migrations[older](migrated)
    return migrated
