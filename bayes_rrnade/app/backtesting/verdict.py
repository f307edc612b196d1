"""What a backtest shows, in plain words. A win needs a gain that is both sure and of some size."""

import math

import numpy as np
from scipy import special

from ..comparison.bootstrap import Estimate
from .baselines import ROUNDING
from .series import LAST, METHODS, MODEL
from .tally import COVERAGE, LOSS, MASE, VALUES, Tally, means

LEAST_BLOCKS = 5  # Under which their spread says too little.
_SLIGHT = 0.02  # Of a baseline's score.
_NOMINAL, _NEAR = 0.8, 0.05  # The intervals' coverage, and how far from it is still fair.
_MOST_RANGES = 3
_OWN = METHODS.index(MODEL)


def ratio(above: np.ndarray, below: np.ndarray) -> Estimate:
    """Σabove / Σbelow, of blocks in order. Neighbours may be correlated, since their forecasts overlap."""
    mean, count = float(above.sum() / below.sum()), len(below)
    if count < LEAST_BLOCKS:
        return Estimate(mean, math.nan, math.nan)
    rest = above - mean * below
    variance = (rest @ rest + 2 * max(rest[1:] @ rest[:-1], 0)) * count / (count - 1)
    margin = float(special.stdtrit(count - 1, 0.975) * math.sqrt(variance) / below.sum())
    factor = math.exp(margin / mean) if mean else 1.0  # A ratio errs by a factor, and never falls under 0.
    return Estimate(mean, mean / factor, mean * factor)


def _title(baseline: str) -> str:
    return f"the {baseline}" if baseline == LAST else baseline


class Judge:
    def __init__(self, tally: Tally) -> None:
        self._tally, self._baselines = tally, tally.methods[1:]
        self._blocks = np.array([sums for own in tally.blocks.values() for sums in own.values()])
        self._stretches = np.array([sums for _, sums in sorted(tally.stretches.items())] or self._blocks)
        self._enough = len(self._blocks) >= LEAST_BLOCKS

    def over(self, baseline: str, figure: int) -> Estimate:
        """The model's score over the baseline's: under 1 is better."""
        if self._is_exact(baseline, figure):
            return Estimate(math.nan, math.nan, math.nan)
        other = METHODS.index(baseline)
        found = [
            ratio(sums[:, _OWN, figure], sums[:, other, figure]) for sums in (self._blocks, self._stretches)
        ]
        return max(found, key=lambda estimate: estimate.upper)  # One without an interval never wins.

    def _is_exact(self, method: str, figure: int) -> bool:
        return means(self._tally.total)[METHODS.index(method), figure] < ROUNDING

    def verdict(self) -> list[str]:
        """Sentences, the main one first."""
        details = [*map(self._on_scores, self._baselines), *self._on_steps(), self._on_coverage()]
        if self._enough and len(self._stretches) < LEAST_BLOCKS:
            details.append(
                "The keys share few origins, so this holds for those dates, and may not for others."
            )
        if self._enough:
            return [self._headline(), *details]
        need = (
            f"A verdict needs {LEAST_BLOCKS} stretches of origins a horizon apart, not {len(self._blocks)}: "
            "give more rows or origins, or a shorter horizon."
        )
        return ["There are too few forecasts to tell.", need, *details]

    def _outcome(self, baseline: str, figure: int = MASE) -> str:
        if self._is_exact(baseline, figure):
            return "ties with" if self._is_exact(MODEL, figure) else "loses to"
        found = self.over(baseline, figure)
        if found.upper < 1 and found.mean <= 1 - _SLIGHT:
            return "beats"
        return "loses to" if found.lower > 1 and found.mean >= 1 + _SLIGHT else "ties with"

    def _headline(self) -> str:
        """The worst news first."""
        outcomes = {_title(baseline): self._outcome(baseline) for baseline in self._baselines}
        parts = [
            f"{verb} {' and '.join(name for name in outcomes if outcomes[name] == verb)}"
            for verb in ("loses to", "ties with", "beats")
            if verb in outcomes.values()
        ]
        worse = [
            _title(baseline)
            for baseline in self._baselines
            if self._outcome(baseline, LOSS) == "loses to" != self._outcome(baseline)
        ]
        but = f" by MASE, but loses to {' and '.join(worse)} by quantile loss" if worse else ""
        return f"The model {', and '.join(parts)}{but}."

    def _on_scores(self, baseline: str) -> str:
        mase, loss = self.over(baseline, MASE), self.over(baseline, LOSS)
        if self._is_exact(baseline, MASE):
            return f"{_title(baseline).capitalize()} made no error."
        if self._is_exact(baseline, LOSS):  # As on a straight line: the same error every time.
            return f"Against {_title(baseline)}, which has no quantile loss, the MASE is {_times(mase)}."
        return (
            f"Against {_title(baseline)}, the MASE is {_times(mase)}, and the quantile loss {_times(loss)}."
        )

    def _on_steps(self) -> list[str]:
        """Where a baseline that is behind on the whole is ahead."""
        mase, sentences = means(self._tally.steps)[:, :, MASE], []
        for baseline in self._baselines:
            steps = np.flatnonzero(mase[:, _OWN] > (1 + _SLIGHT) * mase[:, METHODS.index(baseline)]) + 1
            if len(steps) and self.over(baseline, MASE).mean < 1:
                sentences.append(f"{_title(baseline).capitalize()} had the lower MASE at {_steps(steps)}.")
        return sentences

    def _on_coverage(self) -> str:
        found = ratio(self._blocks[:, _OWN, COVERAGE], self._blocks[:, _OWN, VALUES])
        remark = ""
        if found.upper < _NOMINAL and found.mean < _NOMINAL - _NEAR:
            remark = ": they are too narrow"
        elif found.lower > _NOMINAL and found.mean > _NOMINAL + _NEAR:
            remark = ": they are too wide, unless many values are equal"
        return f"The model's 80% intervals held {found.mean:.0%} of the values{remark}."


def _times(found: Estimate) -> str:
    interval = "" if math.isnan(found.lower) else f" (95% interval {found.lower:.2f} to {found.upper:.2f})"
    return f"{found.mean:.2f} times as large{interval}"


def _steps(steps: np.ndarray) -> str:
    """
    >>> _steps(np.array([1, 2, 3, 7])), _steps(np.array([2])), _steps(np.arange(1, 20, 2))
    ('steps 1 to 3, 7', 'step 2', '10 of the steps')
    """
    runs = np.split(steps, np.flatnonzero(np.diff(steps) > 1) + 1)
    if len(runs) > _MOST_RANGES:
        return f"{len(steps):,} of the steps"
    ranges = (f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"step{'s' * (len(steps) > 1)} {', '.join(ranges)}"
