"""The record of a penalized fit."""

from ordformula.fitted.model import FittedModel
from ordformula.fitted.penalization import ChiSquare, Penalization, Smooth
from ordformula.fitted.storage.values import Json, read_numbers, read_positions, write_numbers


def _write_smooth(smooth: Smooth) -> Json:
    numbers = {name: write_numbers(getattr(smooth, name)) for name in ("edf", "whole", "nonlinear")}
    return {"name": smooth.name, "positions": list(smooth.positions)} | numbers


def _read_smooth(data: Json, size: int) -> Smooth:
    positions = tuple(read_positions(data["positions"], size).tolist())
    tests = (ChiSquare(*read_numbers(data[name], 2)) for name in ("whole", "nonlinear"))
    return Smooth(str(data["name"]), positions, float(data["edf"]), *tests)


def write_penalization(model: FittedModel) -> Json:
    if (record := model.penalization) is None:
        return {}
    data = {
        "name": record.name,
        "loglik": write_numbers(record.loglik),
        "edf": write_numbers(record.edf),
        "strength": None if record.strength is None else write_numbers(record.strength),
        "chosen_by": record.chosen_by,
        "smooths": list(map(_write_smooth, record.smooths)),
    }
    return {"penalization": data}


def read_penalization(model: Json, size: int) -> Penalization | None:
    if (data := model.get("penalization")) is None:
        return None
    strength = None if data["strength"] is None else float(data["strength"])
    return Penalization(
        str(data["name"]),
        float(data["loglik"]),
        float(data["edf"]),
        strength,
        str(data["chosen_by"]),
        tuple(_read_smooth(one, size) for one in data.get("smooths", ())),
    )
