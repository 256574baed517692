"""A self-contained HTML page of text, tables and figures."""

import base64
import io
import math
from collections.abc import Iterable, Sequence
from html import escape

from matplotlib.figure import Figure

from hsiforge.core import storage
from hsiforge.studies.comparison import Cell
from hsiforge.version import __version__

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1100px; margin: 2em auto; padding: 0 1em }
div { overflow-x: auto }
summary { cursor: pointer }
img { max-width: 100% }
table { border-collapse: collapse; margin: 1em 0 }
th, td { padding: .25em .8em; border-bottom: 1px solid #ddd; text-align: left }
td.number { font-variant-numeric: tabular-nums; text-align: right; white-space: nowrap }
footer { color: #666; margin-top: 3em }
"""


class Report:
    """Everything added is shown as text, whatever characters it holds."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.findings: list[str] = []
        self._parts: list[str] = []

    def heading(self, text: str) -> None:
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def text(self, text: str) -> None:
        self._parts.append(f"<p>{escape(text)}</p>")

    def finding(self, claim: str, holds: bool | None, evidence: str) -> None:
        """A paper's claim beside what was measured; None if that cannot decide it."""
        verdict = "Untested" if holds is None else "Holds" if holds else "Does not hold"
        self.findings.append(f"{verdict}: {claim} {evidence}")
        self._parts.append(f"<p><b>{verdict}:</b> <i>{escape(claim)}</i> {escape(evidence)}</p>")

    def table(
        self, header: Sequence[str], rows: Iterable[Sequence[object]], folded: str = ""
    ) -> None:
        """With `folded`, only that text shows until it is clicked."""
        lines = ["".join(f"<th>{escape(name)}</th>" for name in header)]
        lines += ["".join(map(_cell, row)) for row in rows]
        table = f"<div><table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table></div>"
        self._parts.append(
            f"<details><summary>{escape(folded)}</summary>{table}</details>" if folded else table
        )

    def figure(self, figure: Figure, description: str) -> None:
        figure.savefig(picture := io.BytesIO(), format="png", dpi=100)
        data = base64.b64encode(picture.getvalue()).decode()
        self._parts.append(f'<img alt="{escape(description)}" src="data:image/png;base64,{data}">')

    def save(self, path: storage.PathLike) -> None:
        page = [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            f"<title>{escape(self.title)}</title><style>{_STYLE}</style>",
            f"<h1>{escape(self.title)}</h1>",
            *self._parts,
            f"<footer>hsiforge {__version__}</footer></html>\n",
        ]
        with storage.replacing(path) as partial:
            partial.write_text("\n".join(page), encoding="utf-8", errors="replace")


def _cell(value: object) -> str:
    if isinstance(value, Cell):
        tag = "b" * value.best + "u" * value.tied
        text = f"<{tag}>{value.text()}</{tag}>" if tag else value.text()
        return f'<td class="number">{text}{"*" * value.failed}</td>'
    if isinstance(value, float):
        return f'<td class="number">{"" if math.isnan(value) else f"{value:.3g}"}</td>'
    if isinstance(value, int):
        return f'<td class="number">{value}</td>'
    return f"<td>{escape(str(value))}</td>"
