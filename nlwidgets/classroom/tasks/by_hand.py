"""The tasks whose answer is where the handles stand: match the data, or start the solver."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from nlwidgets.classroom.answer import Answer, Mark, mark
from nlwidgets.classroom.rounding import number_in
from nlwidgets.classroom.shapes import Contrast, grid_over
from nlwidgets.classroom.sheet import Sheet
from nlwidgets.classroom.tasks.task import Secret, Task, Unsolvable, require_sound, same_curve
from nlwidgets.digits import readable
from nlwidgets.engine.lsq.bounds import Limits
from nlwidgets.errors import InputError
from nlwidgets.formula.evaluate import evaluate

#: No hand is steadier than this share of the curve's height, however small the scatter.
_STEADIEST = 0.015
#: A curve this many times too far away earns nothing, and a sheet opens no nearer.
_FAR = 4


def _contrast(sheet: Sheet, answer: Answer) -> Contrast:
    x, best = (
        grid_over(np.array(sheet.x)),
        replace(sheet.blank(), start=sheet.best.params.to_dict()),
    )
    return Contrast(sheet.names[0], x, sheet.heights(answer, x), sheet.heights(best, x))


def _allowed(sheet: Sheet) -> float:
    best = sheet.best
    return max(sheet.tolerance * best.sigma, _STEADIEST * float(np.ptp(best.solution.fitted)))


def _is_legal(limits: Limits, values: dict[str, float]) -> bool:
    theta = np.array(list(values.values()))
    is_inside = bool(((limits.lower < theta) & (theta < limits.upper)).all())
    return is_inside and all(evaluate(c.margin, {}, values) > 0 for c in limits.conditions)


def _displaced(sheet: Sheet, rng: np.random.Generator, spreads: np.ndarray) -> Iterator[Answer]:
    """Legal curves ever farther from the best one, in round numbers."""
    best, blank = sheet.best, sheet.blank()
    estimates, names = best.params.to_numpy(), list(best.params.index)
    is_place = np.isin(names, list(best.curve.places(sheet.names[0])))
    for spread in spreads:
        moves = spread * rng.choice([-1, 1], len(names)) * rng.uniform(0.5, 1, len(names))
        shifted = estimates + moves * np.ptp(sheet.x) / 3
        moved = np.where(is_place, shifted, estimates * np.exp(moves))
        sizes = np.where(is_place, np.ptp(sheet.x), np.abs(moved)) + 1e-300
        digits = 2 - np.floor(np.log10(sizes)).astype(int)
        values = {n: round(float(v), int(d)) for n, v, d in zip(names, moved, digits, strict=True)}
        answer = replace(blank, start=values)
        if _is_legal(best.solution.problem.mean.limits, values):
            yield answer


def _prepare_match(sheet: Sheet, _: Secret, rng: np.random.Generator) -> Sheet:
    height = np.ptp(require_sound(sheet.best).solution.fitted)
    least = max(_FAR * _allowed(sheet), 0.12 * height)
    for answer in _displaced(sheet, rng, np.geomspace(0.1, 3, 120)):
        if least < _contrast(sheet, answer).distance < 2.5 * least:
            return sheet.opening_at(answer.start)
    raise Unsolvable("The scatter is so wide that any curve would be close to the data.")


def _judge_match(sheet: Sheet, answer: Answer) -> Mark:
    contrast, allowed = _contrast(sheet, answer), _allowed(sheet)
    if contrast.distance <= allowed:
        return mark(1, "The curve is close to the least-squares curve.")
    nearness = max(_FAR - contrast.distance / allowed, 0) / (_FAR - 1)
    return mark(0.49 * nearness, *contrast.remarks(allowed))


def descent_fails(sheet: Sheet, answer: Answer) -> str | None:
    """Why the solver does not get from this start to the best curve."""
    if not np.isfinite(sheet.heights(answer, np.array(sheet.x))).all():
        return "The solver cannot begin."
    fit = sheet.fit(
        replace(sheet.blank(), model=answer.model, start=answer.start, fixed=answer.fixed)
    )
    if fit.converged and same_curve(fit, sheet.best):
        return None
    sums = f"a sum of squares of {readable(fit.rss)}, where the best is {readable(sheet.best.rss)}"
    if not fit.converged:
        return f"From this start the solver does not converge: it stops at {sums}."
    if fit.rss < sheet.best.rss:
        return "The solver ends on a curve that the exercise's model cannot draw."
    return f"From this start the solver gets stuck in a local minimum, at {sums}."


def _prepare_start(sheet: Sheet, _: Secret, rng: np.random.Generator) -> Sheet:
    """It opens at a start that fails. Some models have none, and open far away."""
    require_sound(sheet.best)
    start = None
    for answer in _displaced(sheet, rng, np.geomspace(1, 6, 20)):
        with suppress(InputError):
            if np.isfinite(_contrast(sheet, answer).distance):
                if descent_fails(sheet, answer):
                    return sheet.opening_at(answer.start)
                start = start or answer.start
    if start is None:
        raise Unsolvable("The model is undefined away from its best fit.")
    return sheet.opening_at(start)


def _judge_start(sheet: Sheet, answer: Answer) -> Mark:
    if failure := descent_fails(sheet, answer):
        return mark(0, failure, *_contrast(sheet, answer).remarks(_allowed(sheet)))
    if answer.start == sheet.start:
        return mark(0, "That is the start that the sheet came with. Find one of your own.")
    return mark(1, "From this start the solver converges to the best fit.")


def _pointers(sheet: Sheet, answer: Answer) -> list[str]:
    """Which parameter most needs moving, and then where to."""
    best = sheet.best.params.to_dict()
    if answer.model != sheet.models[0] or answer.start.keys() != best.keys():
        return [_contrast(sheet, answer).remarks(_allowed(sheet))[0]]

    def harm(name: str, value: float) -> float:
        return _contrast(sheet, replace(answer, start=best | {name: value})).distance

    name = max(best, key=lambda name: harm(name, answer.start[name]))
    if _contrast(sheet, answer).distance <= _allowed(sheet):
        return ["The curve is close enough: press Fit.", "Then press Submit."]
    way = "larger" if best[name] > answer.start[name] else "smaller"
    # Enough digits that typing every hinted value brings the curve close.
    share = _allowed(sheet) / (len(best) + 1)
    texts = [readable(best[name], digits) for digits in range(2, 16)]
    near = next((text for text in texts if harm(name, number_in(text)) <= share), texts[-1])
    return [f"Work on `{name}` next: it should be {way}.", f"Try `{name}` near {near}."]


MATCH = Task(
    lambda _: (
        "Drag the handles until the curve runs through the data. Fit unlocks when it is close."
    ),
    _prepare_match,
    _judge_match,
    lambda sheet, answer: [
        "Set the heights first and the timing second. The bars under the chart are the "
        "residuals: make them short, and mixed above and below the line.",
        *_pointers(sheet, answer),
    ],
    frozenset({"handles", "fit"}),
)
START = Task(
    lambda _: (
        "The search is off, so Fit only goes downhill from the dashed curve. Find a start "
        "from which it reaches the best fit."
    ),
    _prepare_start,
    _judge_start,
    lambda sheet, answer: [
        "The solver sees only small changes. Put the curve's main feature over the same feature "
        "of the data, so that a small change helps.",
        *_pointers(sheet, answer),
    ],
    frozenset({"handles", "fit"}),
)
