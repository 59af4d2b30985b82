"""The record of a penalized fit."""

from ordformula.fitted.model import FittedModel
from ordformula.fitted.penalization import Penalization
from ordformula.fitted.storage.values import Json, write_numbers


def write_penalization(model: FittedModel) -> Json:
    if (record := model.penalization) is None:
        return {}
    data = {
        "name": record.name,
        "loglik": write_numbers(record.loglik),
        "edf": write_numbers(record.edf),
        "strength": None if record.strength is None else write_numbers(record.strength),
        "chosen_by": record.chosen_by,
    }
    return {"penalization": data}


def read_penalization(model: Json) -> Penalization | None:
    if (data := model.get("penalization")) is None:
        return None
    strength = None if data["strength"] is None else float(data["strength"])
    return Penalization(
        str(data["name"]), float(data["loglik"]), float(data["edf"]), strength, str(data["chosen_by"])
    )
