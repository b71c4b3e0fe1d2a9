"""The banner of an exercise: its prompt, its form, feedback, hints and Submit."""

from typing import Any

from nlwidgets.classroom.attempt import NUMBERS, Attempt
from nlwidgets.classroom.tasks.diagnose import FLAWS
from nlwidgets.errors import InputError
from nlwidgets.widget import markup
from nlwidgets.widget.markup import Html, button, copy_button, edit, join, prose, tag
from nlwidgets.widget.panels.fields import complaints, setting_field
from nlwidgets.widget.panels.verdict import sign

_LABELS = {"estimate": "Estimate", "lower": "Lower limit", "upper": "Upper limit"}


def _models(attempt: Attempt) -> Html:
    chosen = attempt.bench.state.chosen
    buttons = (
        button(
            model,
            edit("try_model", model=model),
            aria_pressed=str(chosen is not None and chosen.model == model).lower(),
        )
        for model in attempt.sheet.models
    )
    return join(tag("span.soft", "Fit"), buttons)


def _numbers(attempt: Attempt) -> Html:
    edits = {name: edit("enter", field=name) for name in NUMBERS}
    estimate, lower, upper = (
        setting_field(attempt.bench, _LABELS[name], attempt.numbers[name], sends, "field.short")
        for name, sends in edits.items()
    )
    return join(
        [tag("code", attempt.sheet.quantity), "=", estimate, "from", lower, "to", upper],
        complaints(attempt.bench, *edits.values()),
    )


def _form(attempt: Attempt) -> list[Any]:
    sheet, bench = attempt.sheet, attempt.bench
    if attempt.is_by_hand:
        squares = edit("set_view", field="squares")
        return [
            button(
                "Step",
                edit("step"),
                title="Move the curve by one iteration of the solver",
                disabled=attempt.is_locked,
            ),
            markup.checkbox("residuals as squares", bench.state.view.squares, squares),
        ]
    choices = markup.options({None: "What is wrong?", **FLAWS}, attempt.diagnosis)
    return [
        sheet.task == "diagnose"
        and markup.menu("Diagnosis", choices, edit("enter", field="diagnosis")),
        sheet.task == "estimate" and _numbers(attempt),
        len(sheet.models) > 1 and _models(attempt),
    ]


def _feedback(attempt: Attempt) -> Html:
    """Its line is always there, so that the chart does not jump under the pointer."""
    found = attempt.feedback
    said = found is not None and [
        sign("good" if found.passed else "warning"),
        tag("p", prose(" ".join(found.reasons))),
    ]
    return tag("div.feedback", said, role="status")


def _hints(attempt: Attempt) -> tuple[Html | None, Html]:
    try:
        hints = attempt.hints
    except InputError as error:
        hints = [str(error)]
    shown, left = hints[: attempt.hints_shown], len(hints) - attempt.hints_shown
    more = button("Hint", edit("hint"), disabled=left < 1, title=f"{max(left, 0)} left")
    return tag("ol.hints", (tag("li", prose(hint)) for hint in shown)) if shown else None, more


def exercise_banner(attempt: Attempt) -> Html:
    sheet, (hints, more), submitted = attempt.sheet, _hints(attempt), attempt.submitted
    can_check = sheet.feedback and sheet.task != "match"
    submit = button if attempt.bench.can_insert else copy_button
    actions = tag(
        "div.line",
        more,
        can_check and button("Check", edit("check")),
        submit("Submit", edit("submit"), "button.primary", title="Make the text to hand in"),
    )
    return tag(
        "div.exercise",
        tag("div.spread", tag("p.prompt", prose(sheet.prompt)), tag("span.soft", sheet.student)),
        tag("p.soft", attempt.task.instruction(sheet), " ", sheet.note),
        tag("div.spread", tag("div.line", _form(attempt)), actions),
        sheet.feedback and _feedback(attempt),
        hints,
        submitted and tag("pre.answer", submitted, aria_label="Your answer"),
    )
