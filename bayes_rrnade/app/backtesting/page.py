"""The sections of a backtest's page."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from ..report.drawing import chart, short
from ..report.html import join, section, table, tag, verdict
from .charts import draw_blocks, draw_examples, draw_steps
from .findings import Findings
from .tables import TITLES, cells
from .tally import MASE, Tally, means

_MOST_LINES = 20  # Of a table of columns or keys.
_MOST_EXAMPLES = 3  # Columns of the latest forecast.


def _table(head: str, lines: Mapping[Any, np.ndarray], methods: Sequence[str]) -> Markup:
    heads = [
        join([title, Markup("<br>"), tag("small", name)]) for title in TITLES.values() for name in methods
    ]
    body = [(tag("b", short(label)), *cells(sums, methods)) for label, sums in lines.items()]
    return table([head, *heads], body, "numbers")


def _by_step(tally: Tally, findings: Findings) -> Markup:
    text = (
        f"{findings.scope}. MASE is the absolute error, over the mean change in a season (or else in a step) "
        "before the origin. The quantile loss is on that scale, and judges the spread too. Lower is better."
    )
    picture = chart("Scores by step ahead", 3.2, draw_steps, tally)
    return section("By step ahead", text, picture, _table("steps", findings.bands, tally.methods))


def _examples(tally: Tally) -> Markup:
    examples = [("Latest", example) for example in tally.latest[:_MOST_EXAMPLES]]
    if tally.worst and all(tally.worst is not example for _, example in examples):
        examples.append(("Worst", tally.worst))
    picture = chart("Forecasts", 0.5 + 2.2 * len(examples), draw_examples, examples, tally.methods)
    return section(
        "Forecasts, and what came", "Each was made from the rows left of the dotted line.", picture
    )


def _over_time(tally: Tally) -> Markup:
    if len(tally.blocks.get(None, ())) < 2:
        return Markup()
    text = "A lead that holds in every stretch of the rows is likelier to last."
    return section("Over time", text, chart("MASE over time", 2.8, draw_blocks, tally))


def _parts(kind: str, sums: Mapping[Any, np.ndarray], methods: Sequence[str]) -> Markup:
    if len(sums) < 2:
        return Markup()

    def lag(label: Any) -> float:
        own, *baselines = np.nan_to_num(means(sums[label])[: len(methods), MASE])
        return own - min(baselines)

    shown = sorted(sums, key=lag, reverse=True)[:_MOST_LINES]
    mase = means(np.array(list(sums.values())))[:, : len(methods), MASE]
    wins = (f"{name} on {(mase[:, 0] < mase[:, i]).sum():,}" for i, name in enumerate(methods) if i)
    text = (
        f"Of {len(sums):,} {kind}s, the model has a lower MASE than the {', and than '.join(wins)}. "
        f"The {len(shown)} below begin with the one where it does worst."
    )
    return section(f"By {kind}", text, _table(kind, {label: sums[label] for label in shown}, methods))


def sections(tally: Tally, findings: Findings) -> list[Markup]:
    return [
        verdict(*findings.verdict, *findings.notes),
        _by_step(tally, findings),
        _examples(tally),
        _over_time(tally),
        _parts("column", tally.columns, tally.methods),
        _parts("key", findings.keys, tally.methods),
    ]
