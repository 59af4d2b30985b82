"""Several fits in one table."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ordformula.errors import OrdformulaError
from ordformula.fit.fit import Fit

if TYPE_CHECKING:
    from ordformula.report.side_by_side import SideBySide


def side_by_side(
    *fits: Fit,
    names: Iterable[str] | None = None,
    exponentiate: bool = False,
    labels: Mapping[Any, str] | None = None,
    digits: int = 3,
    stars: bool = False,
) -> "SideBySide":
    """Put several fits in one table, with a column for each, and each variable's levels beneath it.

    Args:
        *fits: The fits. Parameters with the same name share a row.
        names: The columns' headings; by default (1), (2) and so on.
        exponentiate: Show ratios with 95% intervals, as `Fit.tidy` makes them, in place of estimates with
            standard errors.
        labels: Your words for variables, terms, parameters, levels and the table's own rows. A level's key
            is the level, or `(variable, level)`.
        digits: The number of decimals. A number below 0.01 gets enough to show two digits.
        stars: Mark effects whose p-value is below 0.05, 0.01 and 0.001.

    Returns:
        A report with `to_docx()`, `to_latex()`, `to_markdown()` and `to_html()`, and its cells in `.table`.
    """
    from ordformula.report.side_by_side import compare

    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        raise OrdformulaError("Give fits made by ordfit, each as an argument: side_by_side(fit1, fit2).")
    if names is None:
        names = [f"({number})" for number in range(1, len(fits) + 1)]
    elif isinstance(names, str) or not isinstance(names, Iterable):
        raise OrdformulaError(f"names= takes a list with a name for each fit, not {names!r}.")
    return compare(
        [fit._estimate for fit in fits], list(map(str, names)), exponentiate, labels, digits, stars
    )
