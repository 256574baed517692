"""A comparison as LaTeX tables, in which users' text stays text."""

from collections.abc import Iterator, Sequence

from hsiforge.studies.comparison import Cell, Comparison
from hsiforge.studies.scores import LABELS, MAIN

_ESCAPES = str.maketrans(
    {
        **{each: f"\\{each}" for each in "&%$#_{}"},
        **{each: f"{{{each}}}" for each in "[]*"},  # after \\ they would be its argument
        **{chr(code): " " for code in (*range(32), 127)},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "†": r"$^\dagger$",
    }
)


def tables(comparison: Comparison) -> str:
    return "\n".join(["% Needs \\usepackage{booktabs,graphicx}.", *_tables(comparison), ""])


def _tables(comparison: Comparison) -> Iterator[str]:
    names = [comparison.name(at) for at in range(len(comparison.methods))]
    shown = [score for score in MAIN if score in comparison.scores]
    for score in shown if comparison.axes else ():
        places = zip(*comparison.axes.values(), strict=True)
        yield _table(
            f"{LABELS[score][0].upper()}{LABELS[score][1:]}. {comparison.legend()}",
            [*comparison.axes, *names],
            [
                [*place, *row]
                for place, row in zip(places, comparison.by_condition(score), strict=True)
            ],
        )
    whole = f"Over all {len(comparison.conditions)} conditions. " * bool(comparison.axes)
    rows = zip(names, *map(comparison.overall, shown), strict=True)
    yield _table(
        whole + comparison.legend(), ["method", *map(LABELS.__getitem__, shown)], list(rows)
    )


def _table(caption: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    sides = "".join("c" if isinstance(cell, Cell) else "l" for cell in (rows or [header])[0])
    head, *body = (" & ".join(map(_cell, row)) + r" \\" for row in (header, *rows))
    return "\n".join(
        [
            r"\begin{table*}",
            r"\centering",
            rf"\caption{{{caption.translate(_ESCAPES)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{sides}}}",
            *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table*}",
        ]
    )


def _cell(value: object) -> str:
    if not isinstance(value, Cell):
        return str(value).translate(_ESCAPES)
    text = value.text().translate(_ESCAPES).replace("-", "$-$")
    style = r"\textbf" * value.best + r"\underline" * value.tied
    return (f"{style}{{{text}}}" if style else text) + "$^*$" * value.failed
