"""Advice that is written for code, in the words of the page's own controls.

A test reads every message that can reach the page, and fails if one still names Python.
"""

import re

_GROUPS_TAB = "in the Groups and errors tab"
_IN_THE_PAGE = {
    # The checks.
    r"Add `variance=nl\.Power\(\)`, or take logs of both sides": "Choose a power variance",
    r"Add `variance=nl\.Exponential\(of=.*\)`": "Choose an exponential variance that follows x",
    r"Add `variance=nl\.ConstPower\(\)`": "Choose the variance “constant plus power”",
    r"Add `variance=nl\.PerGroup\(.*\)`": "Choose a separate variance for each",
    r"add `correlation=nl\.AR1\(within=.*\)`": "choose a correlation",
    r"by leaving out `variance=nl\.Constant\(\)`": f"under Variance {_GROUPS_TAB}",
    r"(accept that|one SD) with `variance=nl\.Constant\(\)`": r"\1 by choosing a pooled variance",
    r" Choose a response with `response=`\.": "",
    r"strata with `by=`": "a value for each group",
    r"Fit them apart, with `nl\.fit_each`": "Fit them apart, with “for each” in the top line",
    r"Use `quasi=True`": "Tick “overdispersed”",
    r'or `family="negative_binomial"`': "or choose clumped counts",
    r"Leave out `known_sd`": "Read them as relative SDs",
    r'a transformed response, a family, `loss="huber"`': "another family, the Huber loss",
    r", or transform the response": "",
    r"missing from `by`": "missing",
    r'compare with `loss="bisquare"`': "compare with a fit that ignores outliers (bisquare)",
    r"change with `exclude=`": "change when you exclude that data",
    # The flags.
    r"Search harder with `effort=\d+`": "Search harder",
    r"give a start near the data": "drag the curve near the points",
    r"use search=False": "turn the search off in the Start tab",
    r'use family="poisson"': "choose Poisson counts",
    r"set correlated=False": "untick “correlated”",
    # Settings that cannot be fitted.
    r"use `nl\.ConstPower`": "choose “constant plus power”",
    r"leave rows out with `exclude=`": "exclude those rows by clicking them",
    r"check `nl\.Binomial\(trials=\.\.\.\)`": f"check “out of” {_GROUPS_TAB}",
    r"use `fixed`": "tick “fix”",
    r"Give its value with fixed=.*None\}": "Type its value, or untick “fix” to estimate it",
    r"Free it with fixed=.*": "Untick “fix” to free it.",
    r"with `within=`, or a column that orders them with `\w+=`": "under “within”, or a column that "
    "orders them under “along”",
    r"rows of a unit with `\w+=`": "rows of a unit under “along”",
    r"Give values of its parameters with `start=` or `fixed=`": "Its parameters have fields of "
    "their own",
    r" `nl\.models\.search\(\.\.\.\)` finds": " The Models tab finds",
    r"`nl\.fit` takes more": "Join further columns into one before you open it",
    r"Use `nl\.fit_each` or `nl\.fit` for so many": "Choose “for each” in place of “by”",
    r"Give it with `detection_limit=`": "Type it under “detection limit”",
    r"`sd_x` (?:needs `sd`|cannot be combined with `weights`).*": "SDs of x need SDs of y: type "
    "those under Weights, and read them as SDs.",
    r"`sd_x`(?=:| cannot)": "SDs of x",
    # The questions of the tabs.
    r"or use `predict`": "or ask for the curve at a given x",
    r'Use method="wald"\.': "Use the bootstrap in the Predict tab.",
    r'Give a number for it in `at`, or use interval="confidence"': "Ask for the curve instead",
    r", so a prediction interval needs that in the new data too": ". Ask for the curve instead",
    r'\s*Use kind="\w+"(?: or kind="\w+")?\.': "",
    r"\s*Use `cross_validate` on each\.": "",
    r"Compare each group with one `reference=`, or use `means`": "Choose one group to compare with",
    r"between groups with `by=`": f"between groups {_GROUPS_TAB}",
    # The Code tab.
    r'Use `target="nlwidgets"`, or export one group.s fit': "Choose that, or open one curve",
    r" \(`(?:variance=[\w.]+|correlation=[\w.]+|random|at_bound|sd_x)`\)": "",
    r'([Uu])se `target="nlwidgets"`': r"\1se the cell for nlwidgets",
    r' or `target="r"`': " or for R",
    r' or `target="scipy"`': " or for SciPy",
    r"Keep (?:them|the data) in a variable, .*(?:`data_name=`|`save\(path\)`)": (
        "Open the widget on a variable that holds them, and untick “embed the data”"
    ),
    # Faults in the table, which only a new table can mend.
    r"Convert the column with `pandas\.to_datetime`.*": "Write the year first in the table.",
    r"Say which when you read the file: .*": "Read the file again, and say which mark it uses.",
    r"Read (?:it|the file) with `pandas\.read_csv.*": "Read the file again with its own separator.",
    r"read the file with `pandas\.read_csv.*": "read the file again with no index column.",
    r"Pass over them with `pandas\.read_csv.*": "Read the file again without them.",
}
_REWORDINGS = [(re.compile(code), control) for code, control in _IN_THE_PAGE.items()]


def for_the_page(message: str) -> str:
    for code, control in _REWORDINGS:
        message = code.sub(control, message)
    return message
