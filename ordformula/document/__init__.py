"""Results that print as text, HTML, Markdown or LaTeX."""
