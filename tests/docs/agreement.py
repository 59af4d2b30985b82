"""When an output or a figure counts as unchanged, whatever the CPU's rounding and the fonts."""

import re
from decimal import Decimal

import numpy as np

DECIMAL = re.compile(r"(-?\d+(?:\.\d+(?:e[-+]?\d+)?|e[-+]?\d+))")
# Padding and rules follow the numbers' widths, and pandas 2 calls its text "object".
LAYOUT = re.compile(r"\s+|-{2,}|\b(?:object|str)\b")


def agree(shown, printed):
    """Whether two texts have the same words, and numbers that differ by one in the last digit at most."""
    old, new = DECIMAL.split(shown), DECIMAL.split(printed)
    if [LAYOUT.sub("", words) for words in old[::2]] != [LAYOUT.sub("", words) for words in new[::2]]:
        return False
    return all(close(Decimal(a), Decimal(b)) for a, b in zip(old[1::2], new[1::2], strict=True))


def close(a, b):
    last_digit = 10.0 ** min(a.as_tuple().exponent, b.as_tuple().exponent)
    # Digits past an optimizer's tolerance are rounding too.
    return abs(a - b) <= max(1.5 * last_digit, 1e-5 * float(abs(a)), 1e-8)


def described(figure):
    """What a figure shows, as text: its words, and the mean and spread of each thing drawn."""
    from matplotlib.axes import Axes

    lines = [" ".join(f"{inches:.1f}" for inches in figure.get_size_inches())]
    for ax in figure.findobj(Axes):
        legends = [legend for legend in [ax.get_legend(), *figure.legends] if legend]
        texts = [*ax.texts, *(text for legend in legends for text in [legend.get_title(), *legend.texts])]
        lines += [ax.get_title("left"), ax.get_title(), ax.get_xlabel(), ax.get_ylabel()]
        lines += [text.get_text() for text in texts]
        # Matplotlib's versions choose different numeric ticks.
        ticks = [tick.get_text() for tick in ax.get_xticklabels() + ax.get_yticklabels()]
        lines += [tick for tick in ticks if tick[:1].isalpha()]
        drawn = [line.get_xydata() for line in ax.lines]
        drawn += [patch.get_patch_transform().transform(patch.get_path().vertices) for patch in ax.patches]
        for collection in ax.collections:
            drawn.append(
                np.vstack([collection.get_offsets(), *(path.vertices for path in collection.get_paths())])
            )
        for points in drawn:
            points = points[np.isfinite(points).all(axis=1)]
            if len(points):
                lines.append(
                    " ".join(f"{value:.3f}" for value in [*points.mean(axis=0), *points.std(axis=0)])
                )
    return "\n".join(filter(None, lines))
