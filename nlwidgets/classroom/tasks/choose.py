"""Choosing among models: by AICc, and the simpler where two are about level."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from nlwidgets.api.result import Fit
from nlwidgets.classroom.answer import Answer, Mark, mark
from nlwidgets.classroom.sheet import Sheet
from nlwidgets.classroom.tasks.task import (
    Secret,
    Task,
    Unsolvable,
    doubt_about,
    require_sound,
    same_curve,
)
from nlwidgets.errors import InputError, listing

_LEVEL = 2.0


def _fits(sheet: Sheet) -> dict[str, Fit]:
    """Best first, without any that cannot be fitted to these data."""
    fits = {}
    for model in sheet.models:
        with suppress(InputError):
            fits[model] = sheet.fit(sheet.blank(model))
    return dict(sorted(fits.items(), key=lambda item: item[1].aicc))


def _right_choices(fits: dict[str, Fit]) -> list[str]:
    best = next((fit for fit in fits.values() if not doubt_about(fit)), None)
    if best is None or not np.isfinite(best.aicc):
        raise Unsolvable("None of the models has a sound fit with rows to spare for its AICc.")
    return [
        model
        for model, fit in fits.items()
        if fit.aicc < best.aicc + _LEVEL and len(fit.params) <= len(best.params)
        if not doubt_about(fit)
    ]


def _prepare(sheet: Sheet, secret: Secret, _: np.random.Generator) -> Sheet:
    if secret.model:
        require_sound(sheet.fit(sheet.blank(secret.model)))
    fits = _fits(sheet)
    right = _right_choices(fits)
    rivals = [m for m in right if not same_curve(fits[m], fits[secret.model or right[0]])]
    if secret.model and (rivals or secret.model not in right):
        raise Unsolvable(f"The data do not tell `{secret.model}` from {listing(rivals or right)}.")
    return sheet


def _why_not(fit: Fit, best: Fit) -> list[str]:
    behind, extra = fit.aicc - best.aicc, len(fit.params) - len(best.params)
    if behind < 0:
        return [f"Its AICc is lower, but its fit is in doubt. {doubt_about(fit)}"]
    reasons = [f"Another model has an AICc that is lower by {behind:.1f}."]
    if extra > 0 and fit.rss <= best.rss * (1 + 1e-6):
        return [
            "This model has the higher R² only because it has more parameters: they do not "
            "improve the fit enough to earn their place.",
            *reasons,
        ]
    if {"lack_of_fit", "runs"} & set(fit.diagnostics().failed):
        return ["The residuals bend: the curve misses the data for long stretches.", *reasons]
    return ["This model's curve does not follow the data as closely as another's.", *reasons]


def _judge(sheet: Sheet, answer: Answer) -> Mark:
    if not answer.model:
        return mark(0, "No model has been fitted and chosen.")
    fits = _fits(sheet)
    right = _right_choices(fits)
    own = sheet.fit(replace(sheet.blank(), model=answer.model, fixed=answer.fixed))
    same = [m for m, f in fits.items() if len(f.params) == len(own.params) and same_curve(own, f)]
    if not same:
        return mark(0, f"The model is none of those to choose from: {listing(sheet.models, 10)}.")
    if set(same) & set(right):
        return mark(1, "No other model does clearly better once its parameters are counted.")
    return mark(0, *_why_not(own, fits[right[0]]))


def _hints(sheet: Sheet, _: Answer) -> list[str]:
    return [
        "Fit every model, and look at each one's residuals for a bend.",
        "In the Compare tab, prefer the lowest AICc. RMSE and R² favour whichever model has more "
        "parameters.",
        f"It is between {listing(sorted(list(_fits(sheet))[:2]))}.",
    ]


CHOOSE = Task(
    lambda _: (
        "Fit each model, compare them by AICc, and leave your choice selected. Pass over a fit "
        "that has a warning."
    ),
    _prepare,
    _judge,
    _hints,
    frozenset({"fit", "compare", "residuals", "summary"}),
)
