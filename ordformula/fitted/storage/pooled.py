"""A pooled model is stored as its fits, from which it is pooled again."""

from collections.abc import Mapping
from typing import Any

from ordformula.errors import OrdformulaError
from ordformula.families.base import LatentFamily
from ordformula.fitted.model import FittedModel
from ordformula.fitted.pooled.model import pool
from ordformula.fitted.storage.model import MOST_NUMBERS, read_model, write_model
from ordformula.fitted.storage.values import Json, expect


def write_pooled(fitted: FittedModel, groups: bool) -> Json:
    if (size := fitted.working_covariance.root.size) > MOST_NUMBERS:
        raise OrdformulaError(
            f"The covariances of these imputations take {size:,} numbers, and the limit for a saved model is "
            f"{MOST_NUMBERS:,}. Merge levels, or keep tidy() or a pickle."
        )
    return {"imputations": [write_model(fit, groups) for fit in fitted.imputations]}


def read_any(data: Json, functions: Mapping[str, Any], family: LatentFamily | None = None) -> FittedModel:
    if "imputations" not in data:
        return read_model(data, functions, family)
    expect(len(data["imputations"]) > 1, "it has fewer than two imputations")
    return pool([read_model(one, functions, family) for one in data["imputations"]])
