"""Sections as text, HTML, Markdown and LaTeX. Whatever a label holds, it stays text."""

import html
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ordformula.document.cells import Grid, grid_of, one_line
from ordformula.document.section import Section
from ordformula.errors import OrdformulaError

_WIDTH = 100
_MOST_ROWS_ON_PAGE = 40
_TEXT_INDENT = "\u2800" * 2  # blanks that tabulate does not strip, as it would spaces

# No colour is named, so that the report suits a light page and a dark one.
_STYLE = """<style>
.ordformula {max-width: 60em; overflow-x: auto}
div.ordformula h4 {margin: 1.1em 0 .3em}
div.ordformula p {margin: .35em 0; font-size: .92em}
div.ordformula dl {display: grid; grid-template-columns: max-content auto; gap: .15em 1.2em; margin: .3em 0}
div.ordformula dt, div.ordformula dd {margin: 0; padding: 0; width: auto; float: none; font-weight: normal}
div.ordformula dt {opacity: .75}
div.ordformula table {border-collapse: collapse; margin: .4em 0; font-variant-numeric: tabular-nums;
  color: inherit; border-top: 1.5px solid; border-bottom: 1.5px solid}
div.ordformula th, div.ordformula td {padding: .2em .7em; text-align: left; white-space: nowrap}
div.ordformula th {border-bottom: 1px solid}
</style>"""

# graphicx shrinks a table that is wider than the line. Without that package the table is set as it is.
_LATEX_SHRINK = (
    r"\providecommand{\resizebox}[3]{#3}\smallskip\noindent"
    r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
)
_LATEX_KEY = r"[A-Za-z0-9:._-]+"
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # after \\ they would be its options
    | {
        "\\": r"\textbackslash{}",
        "~": r"\(\sim\)",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"\texttt{\char34}",
    }
    # Common in the labels of ranges, and unknown to pdfLaTeX.
    | {"\u2264": r"\(\le\)", "\u2265": r"\(\ge\)", "\u2260": r"\(\ne\)", "\u2212": r"\(-\)"}
)


class _Markup(NamedTuple):
    """How one format writes each part of a section, given text that is already escaped."""

    escape: Callable[[str], str]
    indent: str
    title: Callable[[str], str]
    facts: Callable[[list[tuple[str, str]]], str]
    table: Callable[[Grid, int], str]
    remark: Callable[[str], str]

    def parts(self, section: Section) -> Iterator[str]:
        def safe(text: object) -> str:
            return self.escape(one_line(text))

        if section.title:
            yield self.title(safe(section.title))
        if section.facts:
            yield self.facts([(safe(label), safe(text)) for label, text in section.facts.items()])
        if grid := grid_of(section):
            yield self.table(grid.escaped(self.escape, self.indent), section.footer)
        yield from (self.remark(safe(remark)) for remark in section.remarks)

    def write(self, sections: Iterable[Section], between_parts: str = "\n\n") -> str:
        return "\n\n".join(filter(None, (between_parts.join(self.parts(one)) for one in sections)))


def as_text(sections: Iterable[Section]) -> str:
    return _Markup(str, _TEXT_INDENT, str, _text_facts, _text_table, wrap).write(sections, "\n")


def as_html(sections: Iterable[Section]) -> str:
    title, remark = "<h4>{}</h4>".format, "<p>{}</p>".format
    markup = _Markup(_escape_html, "&emsp;", title, _html_facts, _html_table, remark)
    body = markup.write(sections, "\n")
    return f'<div class="ordformula tex2jax_ignore mathjax_ignore">\n{_STYLE}\n{body}\n</div>'


def as_markdown(sections: Iterable[Section]) -> str:
    markup = _Markup(
        _escape_markdown, "&emsp;", "### {}".format, _markdown_facts, _markdown_table, _markdown_remark
    )
    return markup.write(sections) + "\n"


def as_latex(sections: Iterable[Section], caption: str | None = None, label: str | None = None) -> str:
    """With a caption, one short section is a floating table. In a longer report the first table gets it."""
    title, remark = r"\subsubsection*{{{}}}".format, r"\smallskip\noindent{{\small {}\par}}".format
    markup = _Markup(_escape_latex, r"\quad{}", title, _latex_facts, _latex_table, remark)
    if label is not None and not (caption and isinstance(label, str) and re.fullmatch(_LATEX_KEY, label)):
        raise OrdformulaError(
            "label= needs a caption=, and takes a key of letters, digits and the signs : . _ and -, such as "
            f'"tab:fits". It is {label!r}.'
        )
    if caption is None:
        return markup.write(sections) + "\n"
    heading = rf"\caption{{{_escape_latex(one_line(caption))}}}" + (rf"\label{{{label}}}" if label else "")
    sections = list(sections)
    lengths = [0 if one.table is None else len(one.table) for one in sections]
    if not any(lengths) or (len(sections) == 1 and lengths[0] + 1 <= _MOST_ROWS_ON_PAGE):
        body = markup.write([replace(sections[0], title=""), *sections[1:]])
        return "\n".join(
            [r"\begin{table}[htbp]", r"\centering", heading, r"\smallskip", body, r"\end{table}", ""]
        )
    first = next(at for at, length in enumerate(lengths) if length)
    captioned = markup._replace(table=partial(_latex_table, caption=heading))
    own = replace(sections[first], title="") if len(sections) == 1 else sections[first]
    parts = markup.write(sections[:first]), captioned.write([own]), markup.write(sections[first + 1 :])
    return "\n\n".join(filter(None, parts)) + "\n"


def _tabulate(grid: Grid, style: str) -> str:
    from tabulate import tabulate

    return str(tabulate(grid.rows, grid.header, style, colalign=grid.alignments, disable_numparse=True))


def wrap(text: str, lead: str = "") -> str:
    wrapper = textwrap.TextWrapper(
        _WIDTH, lead, " " * len(lead), break_long_words=False, break_on_hyphens=False
    )
    return wrapper.fill(text)


def _text_facts(facts: list[tuple[str, str]]) -> str:
    width = max(len(label) for label, _ in facts) + 3
    return "\n".join(wrap(text, f"  {label}:".ljust(width + 1)) for label, text in facts)


def _text_table(grid: Grid, footer: int) -> str:
    lines = _tabulate(grid, "simple").replace(_TEXT_INDENT, "  ").splitlines()
    if footer:
        lines.insert(-footer, lines[1])
    return "\n".join(f"  {line}".rstrip() for line in lines)


def _escape_html(text: str) -> str:
    # A notebook reads what lies between two dollar signs as mathematics, unless a tag parts them.
    return html.escape(text).replace("$", "<span>$</span>")


def _html_facts(facts: list[tuple[str, str]]) -> str:
    return "<dl>" + "".join(f"<dt>{label}</dt><dd>{text}</dd>" for label, text in facts) + "</dl>"


def _html_table(grid: Grid, footer: int) -> str:
    table = _tabulate(grid, "unsafehtml")
    if not footer:
        return table
    body, *rows = table.rsplit("<tr>", footer)
    return body + '<tr style="border-top: 1px solid">' + "<tr>".join(rows)


def _escape_markdown(text: str) -> str:
    # An underscore inside a word marks nothing. Pandoc joins hyphens into dashes.
    marks = r"[\\`*\[\]{}|#]|(?<![^\W_])_|_(?![^\W_])|-(?=-)"
    marked = re.sub(marks, r"\\\g<0>", html.escape(text, quote=False))
    return re.sub("[~$^@]", _entity, marked)  # not every reader has an escape for these


def _markdown_remark(text: str) -> str:
    """It must not begin as an item of a list does."""
    return re.sub(r"^(?:[-+:]|\(?\w+[.)](?= |$))", lambda found: re.sub(r"[-+:.)]", _entity, found[0]), text)


def _entity(found: re.Match[str]) -> str:
    return f"&#{ord(found[0])};"


def _markdown_facts(facts: list[tuple[str, str]]) -> str:
    return "\n".join(f"- **{label}:** {text}" for label, text in facts)


def _markdown_table(grid: Grid, footer: int) -> str:
    return _tabulate(grid, "pipe")


def _escape_latex(text: str) -> str:
    escaped = re.sub("-(?=-)", "-{}", text.translate(_LATEX))
    return re.sub(r"(?<![^\s(])-(?=\d|inf)", r"\\(-\\)", escaped)


def _latex_facts(facts: list[tuple[str, str]]) -> str:
    rows = (rf"{label} & {text} \tabularnewline" for label, text in facts)
    begin = r"\noindent\begin{tabular}{@{}lp{0.7\linewidth}@{}}"
    return "\n".join([begin, *rows, r"\end{tabular}"])


def _latex_table(grid: Grid, footer: int, caption: str = "") -> str:
    header, *rows = (" & ".join(row) + r" \\" for row in (grid.header, *grid.rows))
    if footer:
        rows.insert(-footer, r"\midrule")
    head, sides = [r"\toprule", header, r"\midrule"], "".join(side[0] for side in grid.alignments)
    if caption or len(rows) > _MOST_ROWS_ON_PAGE:  # a tabular would run off the page, and takes no caption
        first = [caption + r" \\", *head, r"\endfirsthead"] if caption else []
        begin, end = [rf"\begin{{longtable}}[l]{{{sides}}}", *first, *head, r"\endhead"], r"\end{longtable}"
    else:
        begin, end = [_LATEX_SHRINK, rf"\begin{{tabular}}{{{sides}}}", *head], r"\end{tabular}}"
    # Set a little tighter, so that a table of effects fits the width of a plain article.
    return "\n".join([r"{\small\setlength{\tabcolsep}{4pt}", *begin, *rows, r"\bottomrule", end + r"\par}"])
