"""Finding the broken assumption and mending it. The data decide which it is."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from nlwidgets.api.result import Fit
from nlwidgets.classroom.answer import Answer, Flaw, Mark, mark
from nlwidgets.classroom.sheet import Sheet
from nlwidgets.classroom.tasks.task import Secret, Task, Unsolvable, doubt_about
from nlwidgets.errors import InputError
from nlwidgets.workbench.state import Errors

FLAWS: dict[Flaw, str] = {
    "shape": "The curve has the wrong shape",
    "variance": "The variance is not constant",
    "outlier": "There is an outlier",
    "correlation": "The errors are correlated",
}
_CHECKS: dict[Flaw, set[str]] = {
    "shape": {"lack_of_fit", "runs", "autocorrelation"},
    "variance": {"constant_variance"},
    "outlier": {"outliers"},
    "correlation": {"runs", "autocorrelation"},
}
_SIGNS: dict[Flaw, str] = {
    "shape": "The residuals bend: they follow a smooth curve of their own.",
    "variance": "The residuals fan out: they are wider at one end than at the other.",
    "outlier": "One residual stands far from all the others.",
    "correlation": "The residuals wander: each is like the one before.",
}
_MENDS: dict[Flaw, str] = {
    "shape": "Try a model of another shape.",
    "variance": "In “Groups and errors”, let the variance follow the fitted value, then Fit.",
    "outlier": "Click the point to exclude it, or choose a robust loss in “Groups and errors”.",
    "correlation": "In “Groups and errors”, choose an AR(1) correlation, then Fit.",
}


def _shows(fit: Fit, flaw: Flaw) -> bool:
    return bool(_CHECKS[flaw] & set(fit.diagnostics().failed))


def _worst_row(sheet: Sheet) -> int:
    rows = sheet.best.residual_table()
    return int(rows["position"].iloc[np.nanargmax(rows["studentised"].abs())])


def mends(sheet: Sheet, flaw: Flaw) -> Iterator[Answer]:
    """The usual remedies, as full answers."""
    blank = replace(sheet.blank(), diagnosis=flaw)
    if flaw == "shape":
        yield from (replace(sheet.blank(model), diagnosis=flaw) for model in sheet.models[1:])
    elif flaw == "outlier":
        yield replace(blank, excluded=(_worst_row(sheet),))
    elif flaw == "correlation":
        yield replace(blank, errors=Errors(correlation="ar1"))
    else:
        is_positive = sheet.best.solution.fitted.min() > 0
        yield replace(blank, errors=Errors(variance="power" if is_positive else "exponential"))


def _untested(fit: Fit) -> set[str]:
    status = fit.diagnostics().table["status"]
    return set(status.index[status == "untested"])


def _cure(sheet: Sheet, flaw: Flaw) -> Answer | None:
    """The remedy, if the flaw shows and one leaves nothing else wrong."""
    for answer in mends(sheet, flaw) if _shows(sheet.best, flaw) else ():
        with suppress(InputError):
            fit = sheet.fit(answer)
            if not doubt_about(fit) and not any(_shows(fit, other) for other in FLAWS):
                return answer
    return None


def flaw_of(sheet: Sheet) -> Flaw:
    """One flaw can pass for another, so the remedies that explain more are tried first."""
    order: tuple[Flaw, ...] = ("shape", "outlier", "variance", "correlation")
    for flaw in order:
        if _cure(sheet, flaw):
            return flaw
    if any(_shows(sheet.best, flaw) for flaw in order):
        raise Unsolvable("No single remedy, and none of the `candidates`, mends the residuals.")
    raise Unsolvable("The residuals show no broken assumption.")


def _prepare(sheet: Sheet, secret: Secret, _: np.random.Generator) -> Sheet:
    if secret.flaw and not _shows(sheet.best, secret.flaw):
        raise Unsolvable(f"The flaw `{secret.flaw}` does not show in the residuals.")
    if secret.flaw not in (flaw := flaw_of(sheet), None):
        raise Unsolvable(f"The flaw `{secret.flaw}` looks like `{flaw}`.")
    return sheet


def _is_cleared(sheet: Sheet, fit: Fit, flaw: Flaw, cure: Answer) -> bool:
    """A check that was not made is not passed, unless the usual remedy forgoes it too."""
    dodged = _CHECKS[flaw] & (_untested(fit) - _untested(sheet.fit(cure)))
    return not dodged and not _shows(fit, flaw)


def _unmended(sheet: Sheet, answer: Answer, flaw: Flaw) -> str | None:
    errors, spared = answer.errors, {_worst_row(sheet)} if flaw == "outlier" else set()
    if set(answer.excluded) - spared:
        return "Rows that are not outliers were excluded. That hides a fault, and mends none."
    fit = sheet.fit(replace(answer, start={}))
    is_apt = {
        "shape": answer.model != sheet.models[0] and errors.correlation == "independent",
        "variance": errors.variance != "constant" or errors.weights or errors.family != "normal",
        "outlier": answer.excluded or errors.loss != "squares",
        "correlation": errors.correlation != "independent",
    }
    cure = _cure(sheet, flaw)
    assert cure is not None
    # A robust loss or a variance function can hide a misfit, so the student's curve is judged
    # under the usual remedy too.
    usual = sheet.fit(replace(cure, model=answer.model, fixed=answer.fixed))
    judged = usual if flaw == "shape" else fit
    if not is_apt[flaw] or _shows(fit, flaw) or not _is_cleared(sheet, judged, flaw, cure):
        return f"The fault is not mended. {_SIGNS[flaw]}"
    is_new = answer.model != sheet.models[0]
    if (is_new and _shows(fit, "shape")) or not _is_cleared(sheet, usual, "shape", cure):
        return f"The new model does not suit the data. {_SIGNS['shape']}"
    doubt = doubt_about(fit)
    return doubt and f"The mended fit is in doubt. {doubt}"


def _judge(sheet: Sheet, answer: Answer) -> Mark:
    flaw = flaw_of(sheet)
    is_named, unmended = answer.diagnosis == flaw, _unmended(sheet, answer, flaw)
    naming = f"The diagnosis is right: {FLAWS[flaw].lower()}."
    if answer.diagnosis is None:
        naming = "No diagnosis is chosen."
    elif not is_named:
        naming = "The diagnosis is wrong." + ("" if unmended else f" At first: {_SIGNS[flaw]}")
    return mark((is_named + (not unmended)) / 2, naming, unmended or "The fault is mended.")


def _hints(sheet: Sheet, _: Answer) -> list[str]:
    flaw = flaw_of(sheet)
    general = "Open the Residuals tab. Sound residuals form an even band, with no pattern."
    return [general, _SIGNS[flaw], _MENDS[flaw]]


DIAGNOSE = Task(
    lambda _: "This fit breaks one assumption. Say which, then mend it and fit again.",
    _prepare,
    _judge,
    _hints,
    frozenset({"fit", "groups", "residuals", "exclude", "options"}),
)
