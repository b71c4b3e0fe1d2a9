"""`nl.models`: the library, by name."""

from collections.abc import Mapping

from nlwidgets.library.handles import Handle
from nlwidgets.library.model import Model

models: Mapping[str, Model] = {
    "logistic": Model(
        "logistic",
        "ymax/(1 + exp(-k*(x - tm)))",
        meanings={"ymax": "upper asymptote", "k": "steepness", "tm": "x of fastest growth"},
        usual_signs={"ymax": 1, "k": 1},
        handles=[
            Handle("level", "ymax", y="ymax"),
            Handle("tangent", "k", x="tm"),
            Handle("point", "tm", x="tm"),
        ],
    )
}
