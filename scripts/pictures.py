"""Remake the manual's figures from its own examples: `python -m scripts.pictures [PAGE ...]`.

Where a Python block ends in a figure and an image comes straight after it, that image is redrawn.
"""

import ast
import re
import sys
import tempfile
import warnings
from contextlib import chdir
from io import BytesIO
from pathlib import Path
from textwrap import dedent
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from PIL import Image

from tests.test_docs import BLOCK

DOCS = Path(__file__).resolve().parents[1] / "docs"
IMAGE = re.compile(r"\s*!\[[^\]]*\]\((.*?\.png)\)")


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
    blocks = [(found[2], IMAGE.match(text, found.end())) for found in BLOCK.finditer(text)]
    while blocks and not blocks[-1][1]:
        blocks.pop()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for code, image in blocks:
            value = last_value(dedent(code), names)
            if image and isinstance(value, Figure):
                save(value, page.parent / image[1])
    plt.close("all")


if __name__ == "__main__":
    plt.switch_backend("agg")
    warnings.simplefilter("ignore")
    for page in [Path(name).resolve() for name in sys.argv[1:]] or sorted(DOCS.rglob("*.md")):
        redraw(page)
