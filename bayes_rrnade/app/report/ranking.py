"""The outcome of a comparison, in the form that the page and the terminal show."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from .bins import Bins


class Score(NamedTuple):
    name: str  # Its key in a summary.
    title: str
    sign: int  # +1 if higher is better.
    unit: str  # Of a difference.
    scale: float = 1.0  # Of a difference, as it is shown.

    def value(self, value: float | None) -> str:
        if value is None or math.isnan(value):
            return ""
        return format(value, {"accuracy": ".2%", "mae": "#.5g"}.get(self.name, ".3f")).rstrip(".")

    def amount(self, difference: float, sign: str = "+") -> str:
        """A difference, without its unit."""
        digits = {"accuracy": ".2f", "mae": ".3g"}.get(self.name, ".3f")
        return "" if math.isnan(difference) else format(difference * self.scale, sign + digits)

    def interval(self, lower: float, upper: float) -> str:
        return "" if math.isnan(lower) else f"{self.amount(lower)} to {self.amount(upper)}"

    def describe(self) -> str:
        return f"{self.title} ({'higher' if self.sign > 0 else 'lower'} is better)"


SCORES = {
    score.name: score
    for score in (
        Score("mean_log_density", "mean log density", 1, "nats a row"),
        Score("mae", "mean absolute error", -1, "in absolute error"),
        Score("log_loss", "log loss", -1, "nats a row"),
        Score("accuracy", "accuracy", 1, "points of accuracy", 100),
    )
}
LEARNED = "learned"  # The method that every other is measured against.


class Standing(NamedTuple):
    """One method's line in the table."""

    name: str
    description: str
    summary: dict[str, Any]
    gain: float  # Over `LEARNED`, in the score's unit; positive is better.
    lower: float  # The 95% interval of the gain.
    upper: float
    rho: float | None  # If it is fixed.


class Ranking(NamedTuple):
    score: Score
    standings: Sequence[Standing]  # Best first.
    verdict: Sequence[str]  # Sentences, the main one first.
    series: Bins  # Each method's score over time.
    columns: int  # That are modelled. An error averaged over several, in their own units, says little.

    @property
    def best_fixed(self) -> Standing:
        """The best of the fixed ρs, 1 included."""
        return next(standing for standing in self.standings if standing.rho is not None)

    def other_figures(self) -> list[tuple[str, list[str]]]:
        """The headings and cells of the table's columns that the ranking does not rest on."""
        summaries, columns = [standing.summary for standing in self.standings], []
        for score in SCORES.values():
            if (
                score != self.score
                and score.name in summaries[0]
                and (score.name != "mae" or self.columns == 1)
            ):
                title = "MAE" if score.name == "mae" else score.title
                columns.append((title, [score.value(summary[score.name]) for summary in summaries]))
        if "coverage_90" in summaries[0]:
            shares = [summary["coverage_90"] for summary in summaries]
            columns.append(("90% covers", ["" if share is None else f"{share:.1%}" for share in shares]))
        return columns
