"""Polynomials: linear in their parameters, and a baseline for comparisons."""

from nlwidgets.library.entry import UNCHECKED, both_ways, entry, upright

ENTRIES = [
    entry(
        "linear",
        "a + b*x",
        title="Straight line",
        meanings={"a": "intercept", "b": "slope"},
        handles=[upright("a", x=0, y="a")],
        shapes="rising falling line",
        example={"a": 2, "b": 0.8},
        x_range=(0, 20),
        reference="As implemented in lmfit",
        elsewhere="statforbiology::NLS.linear, lmfit LinearModel",
    ),
    entry(
        "quadratic",
        "a + b*x + c*x**2",
        title="Quadratic",
        meanings={
            "a": "intercept",
            "b": "slope at x = 0",
            "c": "curvature; the vertex is at -b/(2*c)",
        },
        handles=[upright("a, b, c", x=0, y="a"), both_ways("b, c", x="-b/(2*c)", meaning="vertex")],
        shapes="peak dip parabola",
        example={"a": 9.24, "b": -2.01, "c": 0.2},
        x_range=(0, 10),
        reference="As implemented in lmfit",
        elsewhere="statforbiology::NLS.poly2, lmfit QuadraticModel",
    ),
    entry(
        "cubic",
        "a + b*x + c*x**2 + d*x**3",
        title="Cubic",
        meanings={
            "a": "intercept",
            "b": "slope at x = 0",
            "c": "quadratic term",
            "d": "cubic term",
        },
        handles=[upright("a, b, c, d", x=0, y="a")],
        shapes="peak dip rising falling",
        example={"a": 2, "b": 6, "c": -1.5, "d": 0.1},
        x_range=(0, 10),
        reference=UNCHECKED,
        elsewhere="lmfit PolynomialModel(3)",
    ),
    entry(
        "square_root_polynomial",
        "a + b*sqrt(x) + c*x",
        title="Square-root polynomial",
        meanings={"a": "intercept", "b": "square-root term", "c": "linear term"},
        handles=[
            upright("a, b, c", x=0, y="a"),
            both_ways("c, b", x="(b/(2*c))**2", meaning="peak"),
        ],
        shapes="peak rising decelerating",
        suits=["x >= 0"],
        example={"a": 4, "b": 0.9, "c": -0.032},
        x_range=(0, 300),
        reference=UNCHECKED,
        note="A response to fertiliser whose top is broader than a parabola's.",
    ),
]
