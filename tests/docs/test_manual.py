"""The manual's code runs, and its outputs and figures are those of that code."""

import json
import os
import re
import subprocess
import sys

import pytest

from ordformula import datasets
from tests.docs.agreement import agree
from tests.docs.refresh import PAGES, ROOT

BLOCK = re.compile(r"^ *```python\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
NUMBER_IN_COMMENT = re.compile(r"# .*\b\d.*")


def run(*arguments, folder=ROOT):
    environment = os.environ | {"MPLBACKEND": "agg", "PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}
    command = [sys.executable, "-W", "error::RuntimeWarning", *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8")


# The case studies run where they are compared with R.
@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.parent.name != "studies"], ids=lambda page: page.name
)
def test_page(page):
    result = run("-m", "tests.docs.refresh", "--check", page)
    assert result.returncode == 0, f"{result.stdout}{result.stderr}\nRun: python -m tests.docs.refresh {page}"


def test_comments_quote_no_results():
    """Nothing would notice when such a number went stale: print it instead."""
    blocks = [(page.name, code) for page in PAGES for code in BLOCK.findall(page.read_text("utf-8"))]
    blocks += [(path.name, path.read_text("utf-8")) for path in ROOT.glob("docs/*/*.py")]
    cells = json.loads((ROOT / "docs/tutorial.ipynb").read_text("utf-8"))["cells"]
    blocks += [("tutorial.ipynb", "".join(cell["source"])) for cell in cells if cell["cell_type"] == "code"]
    assert not [(name, comment) for name, code in blocks for comment in NUMBER_IN_COMMENT.findall(code)]
    assert not any(cell.get("outputs") for cell in cells)


def test_every_dataset_is_listed():
    listed = re.findall(
        r"^\| `(\w+)` \| ([\d,]+) ", (ROOT / "docs/datasets.md").read_text("utf-8"), re.MULTILINE
    )
    assert dict(listed) == {name: f"{len(datasets.load(name)):,}" for name in datasets.available()["name"]}


@pytest.mark.parametrize("example", sorted(ROOT.glob("docs/examples/*.py")), ids=lambda path: path.name)
def test_example(example, tmp_path):
    result = run(example, folder=tmp_path)
    assert result.returncode == 0, result.stderr
    figures = ("5.248", "0.098", "8.717") if example.name == "latent_scale.py" else ()
    assert result.stdout and all(figure in result.stdout for figure in figures)


def test_a_stale_output_and_figure_are_found(tmp_path):
    page = tmp_path / "page.md"
    code = "from matplotlib import pyplot\nx = 0.25\npyplot.plot([0, x])\nprint(x)"
    page.write_text(f"```python\n{code}\n```\n\n![A line](line.png)\n")
    run("-m", "tests.docs.refresh", page)
    assert "```\n\n```text\n0.25\n```\n\n![" in page.read_text()
    page.write_text(page.read_text().replace("x = 0.25", "x = 0.27"))
    result = run("-m", "tests.docs.refresh", "--check", page)
    assert result.returncode == 1 and "+0.27" in result.stdout and "line.png" in result.stdout


@pytest.mark.parametrize(
    ("shown", "printed", "same"),
    [
        ("G  9.999\n-----", "G 10.000\n------", True),
        ("0.000", "-0.000", True),
        ("1.2e-16", "0.0", True),
        ("0.125", "0.127", False),
        ("0.125", "-0.125", False),
        ("0.5", "0.56", False),
        ("8 df", "9 df", False),
        ("", "0.1", False),
    ],
)
def test_agreement(shown, printed, same):
    assert agree(shown, printed) == same
