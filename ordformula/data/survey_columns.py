"""`Survey`: the columns that describe how a sample was drawn."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ordformula.errors import OrdformulaError, choose, listing
from ordformula.numerics.arrays import Floats

_METHODS = ("brr", "jk1", "bootstrap", "sdr")


@dataclass(frozen=True, repr=False)
class Survey:
    """A survey's design, by the names of its columns. It serves any number of fits, as `survey=`.

    Give either `psu`, `strata` and `fpc`, for a linearised covariance, or `replicates`.

    Attributes:
        weights: The sampling weights.
        psu: The primary sampling units, whose labels are read within strata. By default each row is one.
        strata: The strata. By default there is one.
        fpc: The stratum's number of PSUs in the population, or the fraction of them that was sampled.
        replicates: The columns of full replicate weights.
        method: How the replicates were made: `"brr"`, `"jk1"`, `"bootstrap"` or `"sdr"`.
        fay: Fay's coefficient, for `"brr"`.
        scale: In place of `method`, what multiplies a replicate's squared departure from the estimate: a
            number, or one for each replicate.
        lonely: For a stratum with one PSU: `"raise"` an error, `"centre"` it about the grand mean, or take
            it as chosen with `"certainty"`.
    """

    weights: str
    _: KW_ONLY
    psu: str | None = None
    strata: str | None = None
    fpc: str | None = None
    replicates: Sequence[str] | None = None
    method: str | None = None
    fay: float = 0
    scale: float | Sequence[float] | None = None
    lonely: str = "raise"

    def __post_init__(self) -> None:
        for keyword in ("weights", "psu", "strata", "fpc"):
            name = getattr(self, keyword)
            if not isinstance(name, str) and (name is not None or keyword == "weights"):
                raise OrdformulaError(
                    f"In Survey(), {keyword}= takes one column's name, not a {type(name).__name__}. "
                    "Add the values to the data. Of several stages of sampling, give only the first."
                )
        choose("value of lonely=:", self.lonely, ("raise", "centre", "certainty"))
        if not (isinstance(self.fay, Real) and 0 <= self.fay < 1):
            raise OrdformulaError(f"fay= takes a number from 0 to below 1, such as 0.5, not {self.fay!r}.")
        if self.replicates is None:
            self._refuse(("method", "fay", "scale"), "without replicates=")
            if self.strata is None:
                self._refuse(("lonely",), "without strata=")
        else:
            self._refuse(("psu", "strata", "fpc", "lonely"), "with replicates=, which hold the whole design")
            object.__setattr__(self, "replicates", _replicate_names(self.replicates))
            self._check_scale()
        if repeated := sorted({name for name in self.columns if self.columns.count(name) > 1}):
            raise OrdformulaError(f"Survey() names {listing(repeated)} twice. Give each column one role.")

    def _given(self) -> dict[str, Any]:
        """The arguments that are not at their defaults."""
        values = ((one, getattr(self, one.name)) for one in fields(self))
        return {one.name: value for one, value in values if not np.array_equal(value, one.default)}  # type: ignore[arg-type]

    def _refuse(self, keywords: tuple[str, ...], when: str) -> None:
        for keyword in self._given():
            if keyword in keywords:
                raise OrdformulaError(f"In Survey(), {keyword}= does not apply {when}. Leave it out.")

    def _check_scale(self) -> None:
        if (self.method is None) == (self.scale is None):
            raise OrdformulaError(
                f"replicates= needs either method=, one of {listing(_METHODS)}, or scale=, and not both. "
                "The survey's documentation says which."
            )
        if self.method != "brr":
            self._refuse(("fay",), 'without method="brr"')
        if self.method is not None:
            if str(self.method).lower() in ("jkn", "jk2", "jackknife"):  # "jk1" is no misspelling of these
                raise OrdformulaError(
                    'For a jackknife without strata, use method="jk1". With strata, give scale= in place of '
                    "method=: 1 for paired PSUs (JK2), or (n - 1) / n for a replicate in a stratum of n."
                )
            choose("method of replication", self.method, _METHODS)
            return
        scale, count = np.asarray(self.scale), len(self.replicates or ())
        is_shaped = scale.dtype.kind in "iuf" and scale.shape in ((), (count,))
        if not (is_shaped and np.isfinite(scale).all() and scale.min() >= 0 and scale.any()):
            raise OrdformulaError(
                f"scale= takes a positive number, or one for each of the {count} replicates."
            )
        object.__setattr__(self, "scale", tuple(scale.tolist()) if scale.ndim else scale.item())

    def __repr__(self) -> str:
        return f"Survey({', '.join(f'{keyword}={value!r}' for keyword, value in self._given().items())})"

    @property
    def columns(self) -> list[str]:
        """Every column that it names."""
        names = (self.weights, self.psu, self.strata, self.fpc, *(self.replicates or ()))
        return [name for name in names if name is not None]


def replicate_scales(survey: Survey) -> Floats:
    """What multiplies each replicate's squared departure from the estimate (Wolter 2007)."""
    n = len(survey.replicates or ())
    known = {"brr": 1 / n / (1 - survey.fay) ** 2, "jk1": 1 - 1 / n, "bootstrap": 1 / (n - 1), "sdr": 4 / n}
    return np.full(n, survey.scale if survey.method is None else known[survey.method], dtype=np.float64)


def _replicate_names(given: Any) -> tuple[str, ...]:
    is_list = pd.api.types.is_list_like(given, allow_sets=False) and len(getattr(given, "shape", " ")) == 1
    names = tuple(given) if is_list else ()
    if len(names) < 2 or not all(isinstance(name, str) for name in names):
        raise OrdformulaError(
            "replicates= takes the names of two or more columns, such as list(data.filter(like='repwt'))."
        )
    return tuple(map(str, names))
