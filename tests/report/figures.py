"""Reading a matplotlib figure."""

from io import BytesIO

import numpy as np
from PIL import Image


def pixels_of(figure):
    figure.savefig(file := BytesIO(), format="png")
    return np.array(Image.open(file).convert("RGB"))


def lines(ax, *markers):
    return [line for line in ax.lines if line.get_marker() in markers]


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts() if text.get_text()]
