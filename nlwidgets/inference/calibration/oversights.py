"""What a table of unknowns holds that a call has probably overlooked or misread."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from nlwidgets.errors import InputError, listing
from nlwidgets.inference.calibration.dilutions import USUAL_NAME, folds
from nlwidgets.inference.calibration.wells import Wells

#: A replicate is this near to its row's readings, as a share of the largest reading.
_NEAR = 0.25


def _unused_dilutions(wells: Wells) -> Iterator[str]:
    for name in filter(USUAL_NAME.fullmatch, wells.table.names):
        with suppress(InputError):
            if name != wells.x and (folds(wells.table, name, wells.is_read) != 1).any():
                yield (
                    f"The column `{name}` was not used, so the results are for the samples as "
                    f'they were diluted. Give `dilution="{name}"` to allow for it, or '
                    "`dilution=1` to leave it out."
                )


def _looks_like_readings(wells: Wells, name: str) -> bool:
    with suppress(InputError):
        gaps = np.abs(wells.table.numbers(name, censored=True).values - wells.signal)
        if (known := np.isfinite(gaps)).any():
            return bool(np.median(gaps[known]) <= _NEAR * np.abs(wells.signal[known]).max())
    return False


def _unused_readings(wells: Wells, used: list[str]) -> Iterator[str]:
    """A column that the standards have too was left out of the fit, and so on purpose."""
    spare = (n for n in wells.table.number_names if n not in used and n not in wells.problem.table)
    if found := [name for name in spare if _looks_like_readings(wells, name)]:
        yield (
            f"The values in {listing(found)} look like further readings, and were not used. To "
            "use them, give every well a row, with its sample's name and with its reading in "
            f"`{wells.column}`. Otherwise leave them out of the table."
        )


def oversights(wells: Wells, sample: Any, dilution: Any) -> Iterator[str]:
    table = wells.table
    if dilution is None:
        yield from _unused_dilutions(wells)
    elif dilution in table and (wells.fold < 1).any():
        yield (
            f"`{table.name_of(dilution)}` holds {wells.fold.min():g}, which was read as a sample "
            "that had been concentrated. For a sample diluted tenfold, write 10 or 1:10."
        )
    used = [table.name_of(name) for name in (sample, dilution) if name in table]
    yield from _unused_readings(wells, [*used, *filter(USUAL_NAME.fullmatch, table.names)])
