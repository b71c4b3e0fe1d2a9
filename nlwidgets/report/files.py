"""A figure as a file, and as a picture in a notebook."""

import math
import re
import warnings
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from html import escape
from io import BytesIO
from typing import Any, NamedTuple

from matplotlib.colors import same_color
from matplotlib.figure import Figure

from nlwidgets.progress import checkpoint

_PIXELS_AN_INCH, _PRINT_DPI = 105, 600
#: A larger picture, as of a whole plate, gets fewer dots an inch.
_MOST_PIXELS = 30e6
#: As in js/src/styles/theme.css.
DARK_HOSTS = (
    '[data-jp-theme-light="false"]',
    'html[theme="dark"]',
    ".vscode-dark",
    ".vscode-high-contrast:not(.vscode-high-contrast-light)",
)
# The kernel does not know the theme, which may change later. So the page turns lightness over and
# keeps the hues, and the paper, now black, takes the colour of whatever is behind it.
_ON_DARK = (
    f"<style>:is({', '.join(DARK_HOSTS)}) img.nl-on-white "
    "{filter: invert(1) hue-rotate(180deg) brightness(1.15); mix-blend-mode: screen}</style>"
)


class Still(NamedTuple):
    """A figure for the screen, and its size there."""

    #: In base 64.
    png: str
    width: int
    height: int
    is_on_white: bool

    @property
    def source(self) -> str:
        return f"data:image/png;base64,{self.png}"

    def html(self, description: str) -> str:
        """It follows a dark page, unless the user has chosen the colour of its paper."""
        kind = ' class="nl-on-white"' * self.is_on_white
        size = f'width="{self.width}" style="max-width:100%"'
        image = f'<img alt="{escape(description)}"{kind} {size} src="{self.source}">'
        return _ON_DARK * self.is_on_white + image


def as_still(figure: Figure, sharpness: int = 2) -> Still:
    width, height = (round(_PIXELS_AN_INCH * size) for size in figure.get_size_inches())
    png = b64encode(as_file(figure, "png", sharpness * _PIXELS_AN_INCH)).decode()
    return Still(png, width, height, bool(same_color(figure.get_facecolor(), "white")))


class Picture(Figure):
    """Shows in a notebook whether or not matplotlib's inline backend is loaded."""

    #: Whether an SVG file holds its words as text, and not as outlines.
    keeps_text = False

    def draw(self, renderer: Any) -> None:
        checkpoint()  # In the widget, a fit may be waiting behind this picture.
        # The usual way is a global setting, which a figure on another thread would feel too.
        svg = getattr(renderer, "_vector_renderer", renderer)
        if self.keeps_text and hasattr(svg, "_draw_text_as_text"):
            svg._draw_text_as_path = svg._draw_text_as_text
        super().draw(renderer)

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        still = as_still(self)
        formats = {"image/png": still.png, "text/html": still.html("A figure of the fit")}
        return formats, {"image/png": {"width": still.width, "height": still.height}}


@contextmanager
def measuring() -> Iterator[None]:
    """For laying out text that is not drawn here, so that a missing glyph does not matter yet.

    Matplotlib has one parser of mathematics for all threads, and holds this lock while it draws.
    """
    with getattr(Figure, "_render_lock", nullcontext()), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


def as_file(figure: Figure, kind: str, dpi: float = _PRINT_DPI) -> bytes:
    """PDF, SVG or PNG. The same figure always gives the same SVG, whose text can be edited."""
    file, undated = BytesIO(), {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
    dpi = min(dpi, math.sqrt(_MOST_PIXELS / math.prod(figure.get_size_inches())))
    if isinstance(figure, Picture):
        figure.keeps_text = kind == "svg"
    with measuring() if kind == "svg" else nullcontext():
        figure.savefig(file, format=kind, dpi=dpi, metadata=undated.get(kind))
    if kind != "svg":
        return file.getvalue()
    names: dict[bytes, int] = {}
    return re.sub(
        rb'(?:(?<=id=")|(?<=href="#)|(?<=url\(#))[a-z]+[0-9a-f]{10}(?=[")])',
        lambda found: b"part%d" % names.setdefault(found[0], len(names)),
        file.getvalue(),
    )
