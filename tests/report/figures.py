"""Reading a matplotlib figure."""


def lines(ax, *markers):
    return [line for line in ax.lines if line.get_marker() in markers]


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]
