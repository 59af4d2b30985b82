"""Every Python block and example runs, each page in a process and a folder of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]


def run(script, folder):
    environment = os.environ | {"MPLBACKEND": "agg", "PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}
    command = [sys.executable, "-W", "error::RuntimeWarning", script]
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path):
    text = page.read_text("utf-8")
    code = "\n".join(re.sub(rf"(?m)^{indent}", "", block) for indent, block in BLOCK.findall(text))
    (tmp_path / "page.py").write_text(code, "utf-8")
    printed = run("page.py", tmp_path)
    if page.name == "README.md":
        assert printed.strip() in text


@pytest.mark.parametrize("example", sorted(ROOT.glob("docs/examples/*.py")), ids=lambda path: path.name)
def test_example(example, tmp_path):
    printed = run(example, tmp_path)
    figures = ("5.248", "0.098", "8.717") if example.name == "latent_scale.py" else ()
    assert printed and all(figure in printed for figure in figures)
