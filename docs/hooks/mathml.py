"""An MkDocs hook that typesets the pages' LaTeX as MathML, which browsers draw with no script or network."""

import html
import re

from math_core import LatexToMathML

FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_page_content(content, **_):
    def typeset(formula):
        latex, is_block = html.unescape(formula[2]), formula[1] == "div"
        return LatexToMathML().convert_with_local_state(latex, displaystyle=is_block)

    return FORMULA.sub(typeset, content)
