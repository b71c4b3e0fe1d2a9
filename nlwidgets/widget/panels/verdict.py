"""The bar under the chart: the verdict with its next step, notices, and progress."""

from collections.abc import Callable
from typing import Any

from nlwidgets.widget.markup import Html, button, edit, join, prose, tag
from nlwidgets.workbench.bench import Notice, Workbench, notice_of
from nlwidgets.workbench.jobs import Progress
from nlwidgets.workbench.verdict import verdict

_SIGNS = {"good": "✓", "warning": "⚠", "error": "⚠"}


def sign(tone: str) -> Html | None:
    return (
        tag(f"span.sign.{tone}", _SIGNS[tone], aria_label=tone, role="img")
        if tone in _SIGNS
        else None
    )


def message(notice: Notice, *controls: Any) -> Html:
    return join(
        tag(
            f"div.message.{notice.tone}",
            sign(notice.tone),
            tag("p", prose(notice.text)),
            controls,
            role="alert" if notice.tone == "error" else None,
        ),
        notice.details and tag("pre", notice.details),
    )


def guarded(panel: Callable[..., Html], bench: Workbench, *more: Any) -> Html:
    """A panel, or in its place the reason why it cannot be drawn."""
    try:
        return panel(bench, *more)
    except Exception as error:
        notice = notice_of(error)
        return message(notice) if notice.details else tag("p.note", prose(notice.text))


def _verdict(bench: Workbench) -> Html:
    found = verdict(bench)
    steps = (button(step.label, step.message) for step in found.steps)
    return message(Notice(found.text, found.tone, found.details), steps)


def verdict_bar(bench: Workbench) -> Html:
    dismiss = button("✕", edit("dismiss"), "link.quiet", aria_label="Dismiss")
    return join(
        bench.shows("verdict") and guarded(_verdict, bench),
        bench.notice and message(bench.notice, dismiss),
    )


def progress_bar(progress: Progress | None) -> str:
    if progress is None:
        return ""
    label, done = progress
    bar = tag("progress", value=f"{done:.2f}" if done else None, aria_label=label)
    return str(join(tag("span.soft", f"{label[:40]}…"), bar, button("Cancel", edit("cancel"))))
