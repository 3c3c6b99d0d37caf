"""The figures share their look, and their way into the page."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import NullFormatter

BLUE, ORANGE, GREY = "#2563a8", "#d9730d", "#6b7280"
SMALL = 3.0, 2.8  # inches, for figures that stand four in a row
_STYLE = {
    "svg.fonttype": "none",  # the browser draws the text, so any script shows
    "svg.hashsalt": "kfs",
    "text.parse_math": False,  # a name with $ signs is text
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Drawing:
    """This draws a figure, on fresh axes that stand one above the other for each of `heights`.

    `left` is a fixed margin, as a share of the width. Measuring the labels would be slow.
    """

    draw: Callable[..., None]
    width: float = 5.2
    height: float = 3.3
    heights: tuple[int, ...] = (1,)
    left: float | None = None

    def figure(self) -> Figure:
        with _in_style():
            figure = Figure((self.width, self.height))
            axes = figure.subplots(
                len(self.heights), sharex=True, height_ratios=self.heights, squeeze=False
            )
            self.draw(*axes.flat)
            if self.left is None:
                ConstrainedLayoutEngine().execute(
                    figure
                )  # as the figure's own, it would draw twice
            else:
                figure.subplots_adjust(self.left, 0.16, 0.96, 0.95, hspace=0.12)
        return figure

    @cached_property
    def svg(self) -> str:
        text, figure = io.StringIO(), self.figure()
        with _in_style():
            figure.savefig(
                text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
            )
        return text.getvalue()[text.getvalue().index("<svg") :]

    def __html__(self) -> str:
        """matplotlib escapes the text. A page needs no namespaces, which look like links."""
        return re.sub(r' xmlns(:xlink)?="[^"]*"', "", self.svg, count=2)


@contextmanager
def _in_style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")
        yield


def short(name: object, most: int = 24) -> str:
    text = str(name)
    return text if len(text) <= most else f"{text[: most - 1]}…"


def log_scale(axes: Axes, which: str) -> None:
    """Use a log scale on the "x" or "y" axis, or both.

    The usual labels are in math text, which is turned off.
    """
    for name in which:
        axes.set(**{f"{name}scale": "log"})
        axis = getattr(axes, f"{name}axis")
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())
