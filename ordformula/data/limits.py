"""The sizes past which a request is refused before it takes the memory."""

from ordformula.errors import OrdformulaError

MAX_COLUMNS = 10_000
MAX_LEVELS = 200_000  # the columns of one term, which do not count towards MAX_COLUMNS if they are eliminated
MAX_BYTES = 8e9
MAX_COMBINATIONS = 1_000_000
MAX_CROSSED_FACTORS = 8
MAX_DENSE_CONTRAST_LEVELS = 500
MAX_REPEATED_ROWS = 10_000_000


def too_many_columns(term: str, n_columns: int) -> OrdformulaError:
    """The error for a design wider than MAX_COLUMNS."""
    return OrdformulaError(
        f"The term {term!r} takes the model to {n_columns:,} columns or more; the limit is {MAX_COLUMNS:,}, "
        f"besides one factor of up to {MAX_LEVELS:,} levels. Leave it out, merge levels, or write an "
        "identifier as a random effect, (1 | id), or as cluster=."
    )


def check_columns(term: str, total: int, widest: int) -> None:
    """Refuse a design of `total` columns, of which one term has `widest`."""
    if widest > MAX_LEVELS or total - widest > MAX_COLUMNS:
        raise too_many_columns(term, total)


def check_memory(term: str, n_values: float) -> None:
    """Refuse design columns that hold more than MAX_BYTES."""
    if 8 * n_values > MAX_BYTES:
        raise OrdformulaError(
            f"With the term {term!r} the design needs {8 * n_values / 1e9:,.0f} GB; the limit is "
            f"{MAX_BYTES / 1e9:.0f} GB. Simplify the term, or pass the data as a Dask frame."
        )
