"""The coverage of the default intervals with censored values and with errors in x.

    python -m benchmarks.detection [replicates] [design ...]

The data are simulated and seeded, and are fitted with no start. A parameter's coverage is that of
the one that covers least, and then of the one that covers most.
"""

import sys
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

import nlwidgets as nl
from nlwidgets.arrays import Array


class Design(NamedTuple):
    model: str
    truth: dict[str, float]
    x: Array
    sd: float
    limits: tuple[float, float] = (-np.inf, np.inf)
    #: The SD is this power of the curve, times `sd`.
    power: float = 0.0
    sd_x: float = 0.0
    options: dict[str, Any] | None = None


_DECAY, _LINE = ("exponential_decay", {"y0": 1.0, "k": 0.3}), ("linear", {"a": 1.0, "b": 0.5})
_SIGMOID = "logistic", {"ymax": 3.4, "k": 0.55, "tm": 10.0}
_TIMES, _KNOWN = np.linspace(0, 12, 12), {"sd": 0.04, "known_sd": True}
DESIGNS = {
    "decay, 12 rows, a third below": Design(*_DECAY, _TIMES, 0.04, (0.09, np.inf)),
    "decay, 24 rows, two thirds below": Design(*_DECAY, _TIMES.repeat(2), 0.04, (0.3, np.inf)),
    "decay, 12 rows, known SD": Design(*_DECAY, _TIMES, 0.04, (0.09, np.inf), options=_KNOWN),
    "line, 12 rows, both ends": Design(*_LINE, _TIMES, 0.8, (2, 6)),
    "line, 30 rows, noisy, half below": Design(*_LINE, np.linspace(0, 6, 30), 1.5, (2.5, np.inf)),
    "plateau, 20 rows, a third above": Design(
        *_SIGMOID, np.linspace(3, 22, 20), 0.1, (-np.inf, 3.2)
    ),
    "decay, 24 rows, weights 1/y²": Design(
        *_DECAY, _TIMES.repeat(2), 0.15, (0.08, np.inf), 1, 0, {"variance": nl.Power(power=1)}
    ),
    "decay, 24 rows, power variance": Design(
        *_DECAY, _TIMES.repeat(2), 0.15, (0.08, np.inf), 1, 0, {"variance": nl.Power()}
    ),
    "x: line, 10 rows, known SDs": Design(
        *_LINE, _TIMES[:10], 0.3, sd_x=0.6, options={"sd": 0.3, "known_sd": True}
    ),
    "x: line, 10 rows, known ratio": Design(
        *_LINE, _TIMES[:10], 0.3, sd_x=0.6, options={"sd": 0.3}
    ),
    "x: decay, 12 rows, known SDs": Design(*_DECAY, _TIMES, 0.04, sd_x=0.3, options=_KNOWN),
    "x: sigmoid, 20 rows, known ratio": Design(
        *_SIGMOID, np.linspace(3, 22, 20), 0.1, sd_x=0.5, options={"sd": 0.1}
    ),
}


def replicate(design: Design, rng: Generator) -> dict[str, float]:
    model, (low, high) = nl.models[design.model], design.limits
    curve = model(design.x, **design.truth)
    y, new = rng.normal(curve, design.sd * curve**design.power, (2, len(curve)))
    cells = [f"<{low}" if v < low else f">{high}" if v > high else v for v in y.tolist()]
    data = {"x": rng.normal(design.x, design.sd_x), "y": cells}
    fit = nl.fit(model, data, x="x", y="y", sd_x=design.sd_x or None, **design.options or {})

    def covered(table: pd.DataFrame, values: Array) -> Array:
        lower, upper = table[["lower", "upper"]].to_numpy(float).T
        return np.where(np.isnan(lower), np.nan, (lower <= values) & (values <= upper))

    truth = pd.Series(design.truth)[fit.params.index].to_numpy()
    return {
        **dict(zip(fit.params.index, covered(fit.conf_int(), truth), strict=True)),
        "curve": covered(fit.predict(design.x), curve).mean(),
        "new value": covered(fit.predict(design.x, "prediction"), new).mean(),
        "a check fails": float(not fit.diagnostics().passed),
        "flagged": float(bool(fit.flags)),
    }


def main(count: int, only: list[str]) -> None:
    warnings.simplefilter("ignore", nl.FitWarning)
    print("| Design | parameters | curve | new value | a check fails | flagged |")
    print(f"|---|{'--:|' * 5}")
    for number, (name, design) in enumerate(DESIGNS.items()):
        if only and not any(word in name for word in only):
            continue
        rng, found = np.random.default_rng(number), []
        while len(found) < count:
            try:
                found.append(replicate(design, rng))
            except nl.InputError as error:
                if "Too few measured" not in str(error):
                    raise
        shares = 100 * pd.DataFrame(found).mean()
        own, rest = shares.iloc[:-4], " | ".join(f"{share:.1f}" for share in shares.iloc[-4:])
        print(f"| {name} | {own.min():.1f} to {own.max():.1f} | {rest} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 500, sys.argv[2:])
