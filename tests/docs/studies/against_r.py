"""Writes r.json. From the root, with R: python -m tests.docs.studies.against_r"""

import subprocess
import tempfile
from pathlib import Path

import pandas as pd

from ordformula import datasets
from tests.docs.refresh import ROOT, Page

survey = Page(ROOT / "docs/studies/survey.md").run()
with tempfile.TemporaryDirectory() as folder:
    tables = {name: datasets.load(name) for name in ("cancer", "streptomycin", "liver", "cervix")}
    tables["imputed"] = pd.DataFrame({at: table.injury for at, table in enumerate(survey.names["tables"])})
    for name, table in tables.items():
        table.to_csv(Path(folder, f"{name}.csv"), index=False)
    subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), folder], cwd=ROOT, check=True)
