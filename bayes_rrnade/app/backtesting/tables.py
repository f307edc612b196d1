"""A backtest's figures as text, for the terminal and the page alike."""

from collections.abc import Sequence

import numpy as np

from .findings import Findings
from .series import LAST, MODEL, SEASONAL
from .tally import COVERAGE, LOSS, MASE, means

TITLES = {MASE: "MASE", LOSS: "quantile loss", COVERAGE: "80% covers"}
_SHORT = {MODEL: "model", LAST: "last", SEASONAL: "season"}  # So that a line fits 80 characters.
_WIDTH = 7


def cells(sums: np.ndarray, methods: Sequence[str]) -> list[str]:
    """Each of `TITLES` for each method in turn."""
    table = means(sums)
    return [_text(table[i, figure], figure) for figure in TITLES for i in range(len(methods))]


def _text(value: float, figure: int) -> str:
    if np.isnan(value):
        return "-"
    return f"{value:.0%}" if figure == COVERAGE else f"{value:.3f}" if value < 100 else f"{value:.3g}"


def as_text(findings: Findings) -> str:
    """The table by step ahead."""
    count = len(findings.methods)
    lines = {"steps": [_SHORT[method] for method in findings.methods] * len(TITLES)}
    lines |= {band: cells(sums, findings.methods) for band, sums in findings.bands.items()}
    first = max(map(len, lines))
    width = max(_WIDTH, *(len(cell) + 1 for line in lines.values() for cell in line))
    head = " " * first + "".join(f"    {title}".ljust(count * width + 2) for title in TITLES.values())
    body = (
        label.ljust(first) + "".join(cell.rjust(width + 2 * (i % count == 0)) for i, cell in enumerate(line))
        for label, line in lines.items()
    )
    return "\n".join([head.rstrip(), *body])
