"""The sections of a page that tell of a comparison."""

import numpy as np
from markupsafe import Markup

from ...estimators.result import WARM_UP
from .drawing import chart
from .html import join, section, table, tag
from .method_charts import draw_methods
from .ranking import LEARNED, Ranking, Standing
from .recorder import Recorder


def _bar(standing: Standing, low: float, high: float) -> Markup:
    """The gain and its interval on a scale from `low` to `high`. An arrow stands for what lies beyond."""

    def at(value: float) -> float:
        return float(np.clip(100 * (value - low) / (high - low), 0, 100))

    parts = [tag("i", kind="zero", style=f"left:{at(0):.1f}%")]
    if standing.gain < low:
        parts.append(tag("i", "◂", kind="beyond"))
    elif np.isfinite(standing.lower):
        left, right = at(standing.lower), at(standing.upper)
        parts.append(tag("i", kind="range", style=f"left:{left:.1f}%;width:{right - left:.1f}%"))
    if standing.gain >= low:
        parts.append(tag("i", kind="dot", style=f"left:{at(standing.gain):.1f}%"))
    side = (
        "own"
        if standing.name == LEARNED
        else "behind" * (standing.upper < 0) + "ahead" * (standing.lower > 0)
    )
    return tag("span", *parts, kind=f"bar {side}")


def _scale(ranking: Ranking) -> tuple[float, float]:
    """Wide enough for most of the methods: one that is hopeless must not flatten the others."""
    ends = np.nan_to_num([(s.gain, s.lower, s.upper) for s in ranking.standings], posinf=0, neginf=0)
    lows = ends.min(axis=1)
    low, high = min(lows[lows >= 2 * np.quantile(lows, 0.3)].min(initial=0), 0), max(ends.max(), 0)
    room = 0.04 * (high - low) or 1.0
    return low - room, high + room


def standings(recorder: Recorder, ranking: Ranking) -> Markup:
    score, others, scale = ranking.score, ranking.other_figures(), _scale(ranking)
    heads = "method", score.title, "gain over learned", "95% interval", "", *(title for title, _ in others)
    lines = [
        (
            join([tag("b", s.name), tag("small", s.description)]),
            tag("b", score.value(s.summary[score.name])),
            *(("", "") if s.name == LEARNED else (score.amount(s.gain), score.interval(s.lower, s.upper))),
            _bar(s, *scale),
            *(cells[i] for _, cells in others),
        )
        for i, s in enumerate(ranking.standings)
    ]
    text = (
        f"Every method predicted the same rows before learning from them. They are ranked by "
        f"{score.describe()}. A negative gain is worse than learned forgetting; where its interval, from a "
        "paired block bootstrap, includes 0, the two cannot be told apart."
    )
    if recorder.batch:
        text += (
            f" The rows came in batches of {recorder.batch:,}, each scored as a whole; those that begin in "
            f"the first {WARM_UP} rows do not count."
        )
    return section("The methods, best first", text, table(heads, lines, "numbers"))


def over_time(recorder: Recorder, ranking: Ranking) -> Markup:
    if not ranking.series.count(LEARNED).any():
        return Markup()
    text = "A line falls while that method is losing to learned forgetting, and is level while it keeps up."
    if "naive" in ranking.series.names:
        text += " The naive baseline may run off the chart."
    text += " The sections below show the model with learned forgetting."
    return section("Score over time, by method", text, chart("Methods", 5.8, draw_methods, recorder, ranking))
