"""Run the manual's code with Sybil, and write its outputs and figures into the pages.

    python -m tests.docs.refresh [--check] [PAGE ...]

What a Python block prints goes in the text block right after it. An image is the figure that the page
drew last, unless a script of its name stands beside it. Such a script is refreshed as a page is.
"""

import argparse
import contextlib
import difflib
import io
import os
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
import textwrap
import warnings
from pathlib import Path

import pandas as pd
from sybil import Region, Sybil
from sybil.evaluators.python import PythonEvaluator
from sybil.parsers.markdown import CodeBlockParser

from ordformula import OrdformulaWarning
from tests.docs.agreement import agree, described

ROOT = Path(__file__).parents[2]
PAGES = [
    *(
        page
        for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
        if b"```python" in page.read_bytes()
    ),
    *sorted(ROOT.glob("docs/figures/*.py")),
]
OUTPUT = re.compile(r"\s*\n *```text\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
IMAGE = re.compile(r"!\[[^]]*\]\(([^)]+\.png)\)")


class Page:
    """One run of a page. It notes what is stale, and with `write` it mends that."""

    def __init__(self, path, write=False):
        self.path, self.write = path, write
        self.stale, self.edits = [], []
        self.names = {"__name__": "__main__"}

    def run(self):
        """In a temporary folder, with the data files that stand beside the page."""
        wide = pd.option_context("display.width", 120, "display.max_columns", None)
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), wide:
            for file in self.path.parent.glob("*.dta"):
                shutil.copy(file, folder)
            if self.path.suffix == ".py":
                runpy.run_path(str(self.path))
                self.figure(self.path.with_suffix(".png"))
            else:
                self.run_blocks()
        return self

    def run_blocks(self):
        document = Sybil([CodeBlockParser("python", self.block), self.images]).parse(self.path)
        document.namespace = self.names
        for example in document.examples():
            example.evaluate()
        if self.write:
            text = document.text
            for start, end, output in reversed(self.edits):
                text = text[:start] + output + text[end:]
            self.path.write_text(text, "utf-8")

    def block(self, example):
        with contextlib.redirect_stdout(io.StringIO()) as stream:
            PythonEvaluator()(example)
        printed = "\n".join(map(folded, stream.getvalue().splitlines())).strip("\n")
        shown = OUTPUT.match(example.document.text, example.end)
        before = shown[1] if shown else ""
        if not agree(before, printed):
            difference = difflib.unified_diff(
                before.splitlines(), printed.splitlines(), "shown", "printed", lineterm=""
            )
            self.stale.append(
                "\n".join([f"The output of line {example.line}", *([] if self.write else difference)])
            )
        indent = re.match(" *", example.document.text[example.start :])[0]
        output = textwrap.indent(f"\n\n```text\n{printed}\n```", indent) if printed else ""
        self.edits.append((example.end, shown.end() if shown else example.end, output))

    def images(self, document):
        for link in IMAGE.finditer(document.text):
            image = self.path.parent / link[1]
            if not image.with_suffix(".py").exists():
                yield Region(link.start(), link.end(), image, lambda example: self.figure(example.parsed))

    def figure(self, image):
        from matplotlib import pyplot
        from PIL import Image

        assert pyplot.get_fignums(), f"No code before {image.name} draws a figure."
        figure = pyplot.gcf()
        description = described(figure)
        if not (image.exists() and agree(Image.open(image).info.get("Description", ""), description)):
            self.stale.append(f"The figure {image.name}")
        if self.write:
            figure.savefig(image, dpi=110, metadata={"Description": description, "Software": None})
        pyplot.close("all")


def folded(line):
    """A long message wraps, as in a terminal. A table's row does not."""
    return (
        line.rstrip()
        if "  " in line
        else textwrap.fill(line, 100, break_long_words=False, break_on_hyphens=False)
    )


def show_warning(message, category, *_):
    """The library's warnings are part of the output."""
    if issubclass(category, OrdformulaWarning):
        print(f"{category.__name__}: {message}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", type=lambda name: Path(name).resolve(), default=PAGES)
    parser.add_argument("--check", action="store_true", help="change nothing, and fail if anything is stale")
    options = parser.parse_args()
    if len(options.pages) > 1:  # a page may register a family, so each has its own process
        command = [sys.executable, "-m", __spec__.name, *["--check"] * options.check]
        return max([subprocess.run([*command, page]).returncode for page in options.pages])

    os.environ["MPLBACKEND"] = "agg"
    warnings.simplefilter("error", RuntimeWarning)
    warnings.simplefilter("always", OrdformulaWarning)
    warnings.showwarning = show_warning
    page = Page(options.pages[0], write=not options.check).run()
    for item in page.stale:
        print(f"{page.path.name}: {item}")
    return int(options.check and bool(page.stale))


if __name__ == "__main__":
    sys.exit(main())
