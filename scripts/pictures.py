"""Remake the manual's results from its own examples: `python -m scripts.pictures [PAGE ...]`.

Where a Python block ends in a figure and an image comes straight after it, that image is redrawn.
Where a `text` block comes straight after it, that is filled with what the Python block shows.
"""

import ast
import re
import sys
import tempfile
import warnings
from contextlib import chdir, redirect_stdout
from io import BytesIO, StringIO
from pathlib import Path
from textwrap import dedent
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from tests.test_docs import BLOCK

DOCS = Path(__file__).resolve().parents[1] / "docs"
IMAGE = re.compile(r"\s*!\[[^\]]*\]\((.*?\.png)\)")
OUTPUT = re.compile(r"\s*```text\n(.*?)```", re.DOTALL)


def last_value(code: str, names: dict[str, Any]) -> Any:
    block = ast.parse(code)
    last = block.body.pop().value if isinstance(block.body[-1], ast.Expr) else None
    exec(compile(block, "<example>", "exec"), names)
    return last and eval(compile(ast.Expression(last), "<example>", "eval"), names)


def save(figure: Figure, path: Path) -> None:
    """With a palette, which takes a third of the space."""
    figure.savefig(drawn := BytesIO(), dpi=110, bbox_inches="tight", facecolor="white")
    picture = Image.open(drawn).convert("RGB")
    picture.quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=1).save(path, optimize=True)
    print(f"{path.name}: {path.stat().st_size // 1000} kB")


def redraw(page: Path) -> None:
    text, names = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    blocks = [
        (found[2], IMAGE.match(text, found.end()), OUTPUT.match(text, found.end()))
        for found in BLOCK.finditer(text)
    ]
    while blocks and not any(blocks[-1][1:]):
        blocks.pop()
    outputs = []
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for code, image, output in blocks:
            with redirect_stdout(StringIO()) as printed:
                value = last_value(dedent(code), names)
            if image and isinstance(value, Figure):
                save(value, page.parent / image[1])
            elif output:
                shown = printed.getvalue() + ("" if value is None else f"{value}\n")
                outputs.append((output.span(1), re.sub(r" +\n", "\n", shown)))
    plt.close("all")
    for (begin, end), shown in reversed(outputs):
        text = text[:begin] + shown + text[end:]
    if outputs:
        page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    plt.switch_backend("agg")
    pd.set_option("display.width", 100, "display.max_columns", None)
    warnings.simplefilter("ignore")
    for page in [Path(name).resolve() for name in sys.argv[1:]] or sorted(DOCS.rglob("*.md")):
        redraw(page)
