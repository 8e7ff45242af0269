"""HTML for notebooks. Styles are inline or inside a frame, and every text is escaped."""

import html
from collections.abc import Iterable


def frame(page: str) -> str:
    """A whole page, in a frame that keeps its style out of the notebook's."""
    source = html.escape(page)
    return f'<iframe sandbox srcdoc="{source}" style="width: 100%; height: 600px"></iframe>'


def table(title: str, rows: Iterable[tuple[str, object]]) -> str:
    """Labelled values. The classes keep MathJax from typesetting a name with dollar signs."""
    style = 'style="text-align: left; vertical-align: top"'
    cells = "".join(
        f"<tr><th {style}>{html.escape(label)}</th><td {style}>{html.escape(str(value))}</td></tr>"
        for label, value in rows
    )
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f'<caption style="caption-side: top">{html.escape(title)}</caption>{cells}</table>'
    )


def progress_bar(fraction: float, text: str) -> str:
    return f'<progress value="{fraction:.3f}"></progress> {html.escape(text)}'
