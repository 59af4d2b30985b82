"""What the pictures share: axes, styles that read without colour, and labels that stay text."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ordformula.document.cells import one_line
from ordformula.errors import OrdformulaError, import_extra
from ordformula.fitted.model import FittedModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LEVELS = 12
MOST_ROWS = 60
ACCENT, GREY = "#0072b2", "#777777"

# Okabe and Ito's colours. Markers and dashes tell the series apart without them.
_COLOURS = (ACCENT, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_CAPTION_WIDTH = 70
_SHORT = 9  # characters
_MARKERS = "os^Dv<>PX*hp"
_DASHES = ("-", "--", "-.", ":", (0, (7, 1.5, 1, 1.5, 1, 1.5)))


def axes(ax: Any, height: float = 4.0) -> "Axes":
    """Given axes, it leaves pyplot and its shared state alone, so that threads can draw."""
    if ax is None:
        pyplot = import_extra("matplotlib.pyplot", "plot")
        ax = pyplot.subplots(figsize=(6.4, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    elif not isinstance(ax, import_extra("matplotlib.axes", "plot").Axes):
        raise OrdformulaError(f"ax= takes one matplotlib Axes, not {type(ax).__name__}.")
    return ax


def height_for(n_rows: int, each: float = 0.3) -> float:
    return max(1.2 + each * n_rows, 2.4)


def series(number: int) -> dict[str, Any]:
    return {
        "color": _COLOURS[number % len(_COLOURS)],
        "marker": _MARKERS[number % len(_MARKERS)],
        "linestyle": _DASHES[number % len(_DASHES)],
    }


def text(label: object) -> str:
    """matplotlib reads what lies between two dollar signs as mathematics."""
    return one_line(rounded([label])[0]).replace("$", r"\$")


def rounded(labels: Sequence[object]) -> list[object]:
    """Floats as text: whole if short, like 2020.25, and else to as few digits as keep them distinct."""

    def spelt(number: float, digits: int) -> str:
        exact = f"{number:.{max(digits, 12)}g}"
        return exact if len(exact) <= _SHORT else f"{number:.{max(digits, len(f'{abs(number):.0f}') + 1)}g}"

    for digits in range(4, 18):
        result = [spelt(label, digits) if isinstance(label, float) else label for label in labels]
        if len(set(result)) >= len(set(labels)):
            break
    return result


def legend(ax: Any, handles: Sequence[Any], labels: Sequence[object], title: str) -> None:
    """Beside the axes, where it hides nothing."""
    place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "alignment": "left"}
    drawn = ax.legend(handles, [" "] * len(labels), title=text(title), frameon=False, handlelength=3, **place)
    # Set afterwards, since a legend skips a label that begins with an underscore.
    for entry, label in zip(drawn.get_texts(), labels, strict=True):
        entry.set_text(text(label))


def label_rows(ax: Any, labels: Sequence[object]) -> None:
    """Name the rows 0, 1, 2 and so on, from the top."""
    ax.set_yticks(range(len(labels)), list(map(text, rounded(labels))))
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def label_columns(ax: Any, labels: Sequence[object]) -> None:
    """Name the positions 0, 1, 2 and so on, from the left."""
    names = list(map(text, rounded(labels)))
    turned = {"rotation": 45, "ha": "right"} if sum(map(len, names)) > 45 else {}
    ax.set_xticks(range(len(names)), names, **turned)
    ax.set_xlim(-0.5, len(names) - 0.5)


def caption(ax: Any, *parts: str) -> None:
    """A small line above the axes, which `ax.set_title("", loc="left")` removes."""
    words = "; ".join(parts)
    ax.set_title(textwrap.fill(words[:1].upper() + words[1:], _CAPTION_WIDTH), loc="left", fontsize="small")


def use_plain_log_axis(ax: Any) -> None:
    """A logarithmic x axis, marked in ordinary numbers."""
    ax.set_xscale("log")
    ticker, (low, high) = import_extra("matplotlib.ticker", "plot"), ax.get_xlim()
    if high < 5 * low:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(6))
    elif high < 100 * low:
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(ticker.NullFormatter())


def require_few_levels(fit: FittedModel, kind: str) -> None:
    response = fit.spec.response
    if len(response.levels) > MOST_LEVELS:
        raise OrdformulaError(
            f"plot({kind!r}) draws every level, and {response.name!r} has {len(response.levels):,}; the "
            f"limit is {MOST_LEVELS}. Use plot('forest') or plot('residuals'), or predict(type='quantile')."
        )
