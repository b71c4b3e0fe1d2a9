"""Fields for settings. One whose text was refused keeps that text, and says why beside it."""

from typing import Any

from nlwidgets.widget.markup import Edit, Html, advice, field, join, tag
from nlwidgets.workbench.bench import Workbench


def setting_field(
    bench: Workbench, label: str, text: str, sends: Edit, kind: str = "field", **attributes: Any
) -> Html:
    if refusal := bench.refusals.of(sends):
        text, attributes = refusal.text, {**attributes, "aria_invalid": "true"}
    return field(label, text, sends, kind, **attributes)


def complaints(bench: Workbench, *fields: Edit) -> Html:
    """To go on a line of its own, under these fields."""
    refusals = filter(None, map(bench.refusals.of, fields))
    return join(tag("p.problem.complaint", advice(one.reason), role="alert") for one in refusals)
