"""Draws calibration.png, from the example of prediction-models.md."""

import re
from pathlib import Path

HERE = Path(__file__).parent
example = re.findall(r"```python\n(.*?)```", (HERE.parent / "prediction-models.md").read_text(), re.DOTALL)[0]
exec(example, names := {})
names["fit"].plot("calibration", data=names["later"]).figure.savefig(HERE / "calibration.png", dpi=100)
