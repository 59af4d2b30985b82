"""What a model knows of its sample: the predictors' summaries, estimability, and the notes."""

import re
from collections.abc import Collection, Iterator

from ordformula.data.table import Coded, Column
from ordformula.design.layout import Layout
from ordformula.errors import Note
from ordformula.fitted.data_summary import DataSummary, PredictorSummary
from ordformula.fitted.estimability import Estimability
from ordformula.fitted.storage.values import Json, read_numbers, read_positions, write_numbers
from ordformula.formula import Spec

_OF_LABELS = re.compile(r"(.*?) has labels that (differ|look like)", re.DOTALL)
_POPULATIONS = re.compile(
    r"(?<=observations): .*(?=\. Merge pop)|(?<=0 to 1), at .*(?=\. Add terms)", re.DOTALL
)


def write_notes(notes: Collection[Note], labelled: Collection[str]) -> Iterator[Json]:
    """Without the values of WLS's populations, and with labels only if they are a `labelled` column's."""
    for note in notes:
        if not (found := _OF_LABELS.match(note.text)) or found[1] in map(repr, labelled):
            yield {"text": _POPULATIONS.sub("", note.text), "warning": note.is_warning}


def write_predictors(summary: DataSummary, withheld: Collection[str]) -> Json:
    nested = [list(pair) for pair in summary.nested if not set(pair) & set(withheld)]
    return {
        "summaries": {
            name: {
                "values": _write_column(own.values),
                "levels": _write_column(own.levels),
                "typical": _write_column(own.typical),
                "has_steps": bool(own.has_steps),
            }
            for name, own in summary.predictors.items()
            if name not in withheld
        },
        "nested": nested,
        "combinations": {name: _write_column(summary.combinations[name]) for pair in nested for name in pair},
    }


def read_predictors(data: Json, spec: Spec) -> DataSummary:
    like, predictors = spec.schema.columns, {}
    for name, own in data["summaries"].items():
        values, levels = (own[key] and _read_column(own[key], like[name]) for key in ("values", "levels"))
        predictors[name] = PredictorSummary(
            values, levels, _read_column(own["typical"], like[name]), own["has_steps"]
        )
    combinations = {name: _read_column(column, like[name]) for name, column in data["combinations"].items()}
    return DataSummary(predictors, tuple((inner, outer) for inner, outer in data["nested"]), combinations)


def _write_column(column: Column | None) -> list[float] | None:
    if column is None:
        return None
    return list(column.codes.tolist() if isinstance(column, Coded) else write_numbers(column))


def _read_column(data: list[float], like: Column) -> Column:
    if isinstance(like, Coded):
        return like.with_codes(read_positions(data, len(like.levels)))
    return read_numbers(data, None)


def write_estimability(estimability: Estimability) -> Json:
    vectors, separation = estimability.null_vectors.items(), estimability.separation
    return {
        "null_vectors": [
            {"parts": list(parts), "vector": write_numbers(vector)} for parts, vector in vectors
        ],
        "powers": write_numbers(estimability.powers),
        "separation": None if separation is None else write_numbers(separation),
        "flat": bool(estimability.is_flat),
    }


def read_estimability(data: Json, layout: Layout) -> Estimability:
    widths = {
        "location": layout.location_columns,
        "nominal": layout.nominal_columns,
        "scale": layout.scale_columns,
    }
    vectors = {
        tuple(one["parts"]): read_numbers(one["vector"], 1 + sum(len(widths[part]) for part in one["parts"]))
        for one in data["null_vectors"]
    }
    separation = None if data["separation"] is None else read_numbers(data["separation"], layout.n_inner)
    powers = tuple(read_numbers(data["powers"], len(layout.power_names)).tolist())
    return Estimability(vectors, powers, separation, bool(data["flat"]))
