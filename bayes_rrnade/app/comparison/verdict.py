"""What a comparison shows, in plain words. A win needs a gain that is both sure and of some size."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..report.bins import Bins
from ..report.ranking import LEARNED, Ranking, Score, Standing
from .bootstrap import LEAST_BATCHES, LEAST_ROWS, Bootstrap
from .methods import Method

_SLIGHT = {"mean_log_density": 0.01, "log_loss": 0.003, "accuracy": 0.002}
_SLIGHT_SHARE = 0.01  # Of an absolute error.
_MOST_FAILED = 0.1  # Of the batches, for the two methods that the verdict is about.
_TITLES = {
    LEARNED: "learned forgetting",
    "none": "no forgetting",
    "average": "the average over fixed ρs",
    "windowed": "the windowed trainer",
    "naive": "the naive baseline",
}


def rank(
    score: Score,
    methods: Iterable[Method],
    summaries: Mapping[str, dict[str, Any]],
    series: Bins,
    columns: int = 0,
    batch: int | None = None,
) -> Ranking:
    """`batch` is given for a user's own model, whose scores come that many rows at a time."""
    bootstrap = Bootstrap(series, LEARNED, score.sign, batch)
    standings = [
        Standing(m.name, m.description, summaries[m.name], *bootstrap.gain(m.name, LEARNED), m.rho)
        for m in methods
    ]
    standings.sort(key=lambda standing: -np.nan_to_num(standing.gain))
    return Ranking(score, standings, Judge(score, standings, bootstrap).verdict(), series, columns)


class Judge:
    def __init__(self, score: Score, standings: Sequence[Standing], bootstrap: Bootstrap) -> None:
        self._score, self._standings, self._bootstrap = score, standings, bootstrap
        own = next(s.summary[score.name] or 0 for s in standings if s.name == LEARNED)
        self._slight = _SLIGHT.get(score.name, _SLIGHT_SHARE * own)
        self._failed = {s.name: n for s in standings if (n := s.summary.get("failed_batches"))}

    def verdict(self) -> list[str]:
        """Sentences, the main one first."""
        return [*self._findings(), *self._on_failures()]

    def _findings(self) -> list[str]:
        rows, batches = self._bootstrap.rows, self._bootstrap.batches
        if rows < LEAST_ROWS:
            return [
                "There are too few rows to tell.",
                f"A verdict needs {LEAST_ROWS} scored rows, not {rows}.",
            ]
        if batches < LEAST_BATCHES:
            return [
                "There are too few batches to tell.",
                f"A verdict needs {LEAST_BATCHES} scored batches, not {batches}: give more rows, or a "
                "smaller batch.",
            ]
        for name in (LEARNED, "none"):
            if self._failed.get(name, 0) > _MOST_FAILED * batches:
                return [f"There is no verdict: {self._title(name)} failed too often."]
        return [*self._on_forgetting(), self._on_tuning(), *self._on_the_winner(), *self._on_the_baseline()]

    def _beats(self, method: str, other: str) -> bool:
        gain = self._bootstrap.gain(method, other)
        return gain.lower > 0 and gain.mean >= self._slight

    def _title(self, name: str) -> str:
        fixed = any(s.name == name and s.rho is not None for s in self._standings)
        return _TITLES.get(name, f"ρ = {name}" if fixed else name)

    def _against(self, method: str, other: str, called: str | None = None) -> str:
        """Such as "learned forgetting beats it by 0.1 nats a row (95% interval ...)"."""
        gain, score = self._bootstrap.gain(method, other), self._score
        subject, called = self._title(method), called or self._title(other)
        if self._beats(method, other) or self._beats(other, method):
            verb, gain = ("beats", gain) if gain.mean > 0 else ("trails", self._bootstrap.gain(other, method))
            mean, lower, upper = (score.amount(value, "") for value in gain)
            return f"{subject} {verb} {called} by {mean} {score.unit} (95% interval {lower} to {upper})"
        how = "is all but level with" if abs(gain.mean) < self._slight else "cannot be told from"
        interval = score.interval(gain.lower, gain.upper)
        return f"{subject} {how} {called}: {score.amount(gain.mean)} {score.unit} (95% interval {interval})"

    def _on_forgetting(self) -> list[str]:
        own = _sentence(self._against(LEARNED, "none"))
        if self._beats(LEARNED, "none"):
            return ["Forgetting helps here.", own]
        # What pvb gains need not come from forgetting: it also counts each row several times.
        others = [s.name for s in self._standings if s.name not in ("none", "pvb", "windowed", "naive")]
        if helpful := [name for name in others if self._beats(name, "none")]:
            other = _sentence(self._against(helpful[0], "none"))
            return [
                "Some forgetting helps here, but learned forgetting shows no clear gain.",
                f"{own} {other}",
            ]
        if max(self._bootstrap.gain(name, "none").mean for name in others) >= self._slight:
            return ["Forgetting does not clearly help here.", own]
        if self._bootstrap.gain(LEARNED, "none").lower > 0:
            return ["Forgetting makes little difference here.", own]
        return ["Forgetting does not help here.", own]

    def _on_tuning(self) -> str:
        best = next(s for s in self._standings if s.rho is not None)
        assert best.rho is not None
        if best.rho == 1:
            return "Even in hindsight, no fixed ρ did better than keeping everything."
        memory = f"a memory of {1 / (1 - best.rho):,.0f} rows"
        return (
            f"The best fixed ρ is {best.rho:.12g} ({memory}). It is picked in hindsight, on these very rows, "
            f"which flatters it. {_sentence(self._against(LEARNED, best.name, 'it'))}"
        )

    def _on_the_winner(self) -> list[str]:
        """Only a method that the user can pick is recommended."""
        barred = "average", "naive", *self._failed
        best = next((s for s in self._standings if s.name not in barred), None)
        if best is None or not self._beats(best.name, LEARNED):
            return []
        choice = f"{'--trainer' if best.name == 'windowed' else '--forgetting'} {best.name}"
        if self._bootstrap.batch:
            value = f'"{best.name}"' if best.rho in (None, 1) else best.name
            choice = f"StreamingSVI(model, forgetting={value})"
        return [f"Consider {choice}: on these rows {self._against(best.name, LEARNED)}."]

    def _on_the_baseline(self) -> list[str]:
        if all(s.name != "naive" for s in self._standings) or self._beats(LEARNED, "naive"):
            return []
        return [f"The model may not be worth having: {self._against(LEARNED, 'naive')}."]

    def _on_failures(self) -> list[str]:
        if not self._failed:
            return []
        counts = (f"{self._title(name)} on {n:,} batch{'es' * (n > 1)}" for name, n in self._failed.items())
        return [
            f"Some methods failed: {', '.join(counts)}. A batch that one could not score counts as the worst "
            "of the others' scores, and one that it could not learn was passed over."
        ]


def _sentence(words: str) -> str:
    """Names such as "hpp" and "ρ" keep their case."""
    return f"{words[0].upper() + words[1:] if words.startswith(('learned', 'the ')) else words}."
