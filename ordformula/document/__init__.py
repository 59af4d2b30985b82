"""Results that print as text, HTML, Markdown, LaTeX or Word."""

from ordformula.document.base import Report
from ordformula.document.cells import format_number, format_p_value
from ordformula.document.section import Section

__all__ = ["Report", "Section", "format_number", "format_p_value"]
