"""The bar under the chart: the verdict with its next step, notices, and progress."""

from collections.abc import Callable
from typing import Any

from nlwidgets import errors
from nlwidgets.widget.markup import Html, advice, button, edit, join, prose, tag
from nlwidgets.workbench.bench import Notice, Workbench, notice_of
from nlwidgets.workbench.jobs import Progress
from nlwidgets.workbench.recovery import Offer, Recovery, described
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
            tag("p", advice(notice.text)),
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
        return message(notice) if notice.details else tag("p.note", advice(notice.text))


def _verdict(bench: Workbench) -> Html:
    found = verdict(bench)
    steps = (button(step.label, step.message) for step in found.steps)
    return message(Notice(found.text, found.tone, found.details), steps)


def _cancelled(bench: Workbench) -> Html | None:
    """What the page lacks because of Cancel. The verdict speaks for the selected fit."""
    labels = dict.fromkeys(bench.jobs.missed.values())
    if bench.shows("verdict") and bench.state.chosen and bench.results.current is None:
        labels.pop(f"Fitting {bench.state.selected}", None)
    if not labels:
        return None
    work = errors.prose([label[0].lower() + label[1:] for label in labels])
    return message(Notice(f"Cancelled: {work}.", "warning"), button("Resume", edit("resume")))


def verdict_bar(bench: Workbench) -> Html:
    dismiss = button("✕", edit("dismiss"), "link.quiet", aria_label="Dismiss")
    notice, shows_verdict = bench.notice, bench.shows("verdict")
    is_said = notice and shows_verdict and notice.text in (bench.refusals.advice() or "")
    return join(
        shows_verdict and guarded(_verdict, bench),
        _cancelled(bench),
        notice and not is_said and message(notice, dismiss),
    )


def _offer(offer: Offer) -> Html:
    text = f"{offer.whence} earlier work on these data: {described(offer.work)}."
    return tag(
        "div.message",
        tag("p", prose(text)),
        button("Bring it back", edit("restore", number=offer.number), "button.primary"),
        button("No, thanks", edit("decline", number=offer.number)),
        role="status",
    )


def offer_bar(recovery: Recovery) -> Html:
    return join(_offer(offer) for offer in recovery.offers)


def progress_bar(progress: Progress | None) -> str:
    if progress is None:
        return ""
    label, done = progress
    bar = tag("progress", value=f"{done:.2f}" if done else None, aria_label=label)
    return str(
        join(tag("span.soft", f"{label}…", title=label), bar, button("Cancel", edit("cancel")))
    )
