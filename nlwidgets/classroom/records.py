"""Sheets and answers as versioned JSON. Both come from other people, so all of it is checked."""

import json
from typing import Any, TypeVar

from nlwidgets.errors import InputError
from nlwidgets.workbench.checked import checked, to_plain
from nlwidgets.workbench.versions import up_to_date

Record = TypeVar("Record")

VERSION = 1


def to_text(kind: str, record: Any) -> str:
    """Fields at their defaults are left out, so a change of default needs a new version."""
    heading = {"format": f"nlwidgets-{kind}", "version": VERSION}
    return json.dumps(heading | to_plain(record), allow_nan=False)


def from_text(kind: str, shape: type[Record], text: str | bytes, most: int) -> Record:
    if len(text) > most:
        raise InputError(f"This is no {kind}: it is longer than {most:,} characters.")
    try:
        value = json.loads(text)
        # JSON can spell half of a character, which no table or page could then hold.
        json.dumps(value, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        raise InputError(f"The {kind} is damaged: it is not valid JSON ({error}).") from None
    if not isinstance(value, dict) or value.pop("format", None) != f"nlwidgets-{kind}":
        raise InputError(f"This is not an nlwidgets {kind}.")
    value = up_to_date(value, kind, VERSION, migrations={})
    del value["version"]
    try:
        return checked(shape, value, kind)
    except InputError as error:
        raise InputError(f"The {kind} is damaged: {error}") from None
