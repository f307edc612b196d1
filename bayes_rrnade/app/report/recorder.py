"""What a page needs of a stream, gathered chunk by chunk."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...engine import BLOCK
from ...errors import InputError
from ...estimators import values
from ...estimators.result import WARM_UP, Result, Totals
from ...keyed.merging import incident_score_in
from ...settings import TARGET
from .bins import Bins
from .outcomes import Band, bands, correct, labels_of
from .troubles import Troubles

PIT_BINS = 200
_LATEST = 500  # Rows kept one by one.
_MOST_TRIED = 16  # Keys in trouble, for one that has rows to draw.
_MOST_COLUMNS, _MOST_CLASSES = 256, 64  # Whose values over time are kept.


class Recorder:
    """Keeps a bounded digest of a stream and its results, from which `page.write_page` draws.

    Args:
        title: What the page calls the stream.
        outcome: The frames' column of labels or targets, if there is one.
        time: Their column of timestamps, for the axes.
        key: What their keys are called. Scores cover every key; the data is drawn for one: see `follow`.
        batch: For a user's own model, the rows in a batch. Such a stream is fed with `add_batch`.
    """

    def __init__(
        self,
        title: str = "",
        outcome: Hashable | None = None,
        time: Hashable | None = None,
        key: Any = None,
        batch: int | None = None,
    ) -> None:
        self.title, self.outcome, self.time, self.key = title, outcome, time, key
        self.batch, self.labelled = batch, False
        self.totals, self.troubles = Totals(), Troubles()
        self.keyed = self.watched = False  # Whether the results have keys, and an incident score.
        self._carried: list[dict[str, Any]] = []
        self.rows = self.first_row = 0  # Positions in the bins count from `first_row`.
        self.drawn_key: Any = None
        self._of_drawn_key: Recorder | None = None
        self.scores, self.data, self.rates = Bins(), Bins(), Bins(width=batch or BLOCK)
        self.latest: dict[Any, np.ndarray] = {}  # By column, [4, rows] as in `Band`.
        self.latest_times = np.empty(0)
        self.classes: Counter[Any] = Counter()
        self.pit = np.zeros(PIT_BINS)
        self.reliability = np.zeros((3, 10))  # By stated probability: rows, its sum, right predictions.

    def add(self, frame: pd.DataFrame, result: Result) -> None:
        """Take the next rows, with their label or target, and the result of `run` on them."""
        self._check(frame, result)
        if not len(frame):
            return
        self.keyed = "stream_row" in result.rows
        self._add(frame, result)
        if self.keyed:
            self._add_drawn_key(frame, result)
        else:
            self._add_forgetting(result.forgetting)

    def carry(self, incidents: Iterable[Mapping[str, Any]], silent: Iterable[Any]) -> None:
        """Start with the incidents that earlier rows left open, and the keys that they left silent."""
        self._carried = self.renamed(incidents)
        for event in self._carried:
            self.troubles.begin_incident(event, 0)
        for key in silent:
            self.troubles.begin_silence({"kind": "silent", "key": key, "row": 0, "columns": []})

    def renew(self, incidents: Iterable[Mapping[str, Any]]) -> None:
        """Take the incidents that are open after the last row: columns may have joined or left them."""
        for event in self.renamed(incidents):
            self.troubles.renew(event)
            if self.keyed and event["key"] == self.drawn_key:
                self.drawn.troubles.renew(event | {"key": None})

    def add_batch(self, log_density: np.ndarray, rho: Mapping[str, float], totals: Totals) -> None:
        """Take each row's share of the next batch's score, each part's ρ per row, and the totals so far."""
        positions = self.rows + np.arange(len(log_density))
        self.scores.add(positions, {"log_density": log_density, "time": np.full(len(positions), np.nan)})
        parts = list(rho)[: 2 * _MOST_COLUMNS]
        self.rates.add(positions[-1:], {part: np.array([1 - rho[part]]) for part in parts})
        self.rows, self.totals = self.rows + len(positions), totals

    def _add(self, frame: pd.DataFrame, result: Result) -> None:
        if not self.rows:
            self.first_row = int(result.rows["stream_row" if "stream_row" in result.rows else "row"].iloc[0])
        self.labelled = "log_loss" in result.rows
        scores, series = self._labels(frame, result) if self.labelled else self._numbers(frame, result)
        positions, clock = self.rows + np.arange(len(frame)), self._clock(frame)
        if name := incident_score_in(result.rows.columns):
            self.watched, scores["incident"] = True, result.rows[name].to_numpy(float)
        self.troubles.add(self.renamed(result.events), result.rows)
        self.scores.add(positions, scores | {"time": clock})
        self.data.add(positions, series)
        self._keep_latest(series, clock)
        self.rows, self.totals = self.rows + len(frame), self.totals + result.totals

    def follow(self, key: Any) -> None:
        """Draw this key, unless one is being drawn already. Unasked: the worst of the first frame."""
        if self._of_drawn_key is None:
            self.drawn_key, self._of_drawn_key = key, Recorder("", self.outcome, self.time)
            self.drawn.carry((e | {"key": None} for e in self._carried if e["key"] == key), ())

    def _add_drawn_key(self, frame: pd.DataFrame, result: Result) -> None:
        if self._of_drawn_key is None:
            worst = (
                key for key in self.troubles.worst_keys(_MOST_TRIED) if (result.rows["key"] == key).any()
            )
            self.follow(next(worst, result.rows["key"].iloc[0]))
        own = (result.rows["key"] == self.drawn_key).to_numpy(bool)
        if own.any():
            changes = Totals({}, [change for change in result.changes if change["key"] == self.drawn_key])
            pit = None if result.pit is None else result.pit[own]
            events = [
                {name: value for name, value in event.items() if name not in ("key", "stream_row")}
                for event in result.events
                if event["key"] == self.drawn_key and event["kind"] == "incident"
            ]
            rows = result.rows[own].drop(columns="stream_row")
            self.drawn._add(frame[own], Result(rows, events, changes, pit))
            self.drawn._add_forgetting(result.forgetting[result.forgetting["key"] == self.drawn_key])

    @property
    def drawn(self) -> "Recorder":
        """The stream whose data and memory are drawn: this one, or that of `drawn_key`."""
        return self._of_drawn_key or self

    def _check(self, frame: pd.DataFrame, result: Result) -> None:
        if len(frame) != len(result.rows):
            raise InputError(f"the result has {len(result.rows):,} rows, and the frame {len(frame):,}")
        if ("prediction" in result.rows) != (self.outcome is not None):
            raise InputError("give `y` for the result of a classifier or a regressor, and for no other")
        if result.pit is None and "log_loss" not in result.rows:
            raise InputError("the page shows intervals: call `run` without intervals=False")
        for name in (self.outcome, self.time):
            if name is not None and name not in frame.columns and name != frame.index.name:
                raise InputError(f"there is no column {name!r}; the columns are {list(frame.columns)}")

    def _clock(self, frame: pd.DataFrame) -> np.ndarray:
        if self.time is not None and self.time in frame.columns:
            return values.times(frame[self.time], self.time)
        if self.time is not None or isinstance(frame.index, pd.DatetimeIndex):
            return values.times(frame.index.to_series(), self.time)
        return np.full(len(frame), np.nan)

    def _numbers(self, frame: pd.DataFrame, result: Result) -> tuple[dict[Any, Any], dict[Any, Any]]:
        assert result.pit is not None
        warm = np.where(result.rows["row"].to_numpy() >= WARM_UP, 1, np.nan)
        pit = result.pit.to_numpy(float) * warm[:, None]
        self.pit += np.histogram(pit[~np.isnan(pit)], PIT_BINS, (0, 1))[0]
        series: dict[Any, np.ndarray] = {}
        every = bands(frame, result, self.outcome)
        inside = {column: band.inside() * warm for column, band in every.items()}
        for column, band in list(every.items())[:_MOST_COLUMNS]:
            series |= {(column, name): line for name, line in band._asdict().items()}
            series[column, "inside"] = inside[column]
            series[column, "error"] = np.abs(band.actual - band.median)
        coverage = pd.DataFrame(inside, range(len(frame)), dtype=float).mean(axis=1).to_numpy()
        return {"log_density": result.rows["log_density"].to_numpy(float) * warm, "inside": coverage}, series

    def _labels(self, frame: pd.DataFrame, result: Result) -> tuple[dict[Any, Any], dict[Any, Any]]:
        codes, found = labels_of(frame[self.outcome])
        right, stated = correct(frame[self.outcome], result.rows["prediction"]), result.rows["probability"]
        judged = ~np.isnan(right + stated.to_numpy(float))
        chance = stated.to_numpy(float)[judged]
        for line, weights in zip(self.reliability, (None, chance, right[judged]), strict=True):
            line += np.bincount(np.minimum(10 * chance, 9).astype(int), weights, 10)
        for label, count in zip(found, np.bincount(codes + 1, minlength=len(found) + 1)[1:], strict=True):
            if count and (label in self.classes or len(self.classes) < _MOST_CLASSES):
                self.classes[label] += int(count)
        series, given = {}, np.where(codes < 0, np.nan, 1)
        for label in self.classes:
            p = given * np.nan_to_num(np.asarray(result.rows.get(f"p_{label}", 0), float))
            series[label, "actual"] = given * (codes == found.index(label) if label in found else 0)
            series[label, "expected"], series[label, "variance"] = p, p * (1 - p)
        scores = {"log_loss": result.rows["log_loss"].to_numpy(float), "right": right}
        return scores | {"stated": stated.to_numpy(float) * given}, series

    def _add_forgetting(self, table: pd.DataFrame) -> None:
        """1-ρ is what is averaged, so that one block with an endless memory does not hide the others."""
        if len(table):
            rows, places = np.unique(table["row"].to_numpy(), return_inverse=True)
            codes, parts = pd.factorize(table["part"])
            rates = np.full((len(parts), len(rows)), np.nan)
            rates[codes, places] = 1 - table["mean"].to_numpy()
            self.rates.add(rows - self.first_row, dict(zip(parts[: 2 * _MOST_COLUMNS], rates, strict=False)))

    def _keep_latest(self, series: dict[Any, np.ndarray], clock: np.ndarray) -> None:
        before = np.full((len(Band._fields), len(self.latest_times)), np.nan)
        for column in (name for name, kind in series if kind == "median"):
            new = np.array([series[column, name][-_LATEST:] for name in Band._fields])
            self.latest[column] = np.hstack([self.latest.get(column, before), new])[:, -_LATEST:]
        self.latest_times = np.append(self.latest_times, clock[-_LATEST:])[-_LATEST:]

    @property
    def dated(self) -> bool:
        """Whether the rows have dates. A clock that starts in 1970 is taken for a plain counter."""
        start = np.fmin.reduce(self.scores.low("time")) if self.rows else np.nan
        return bool(start < 0 or start >= 365 * 86400)

    def named(self, column: Any) -> Any:
        """A column of an event or a forecast, with the label or the target called as in the data."""
        own = "label" if self.labelled else TARGET
        return self.outcome if self.outcome is not None and column == own else column

    def renamed(self, events: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
        return [{**event, "columns": list(map(self.named, event["columns"]))} for event in events]

    @property
    def changes(self) -> list[dict[str, Any]]:
        return self.renamed(self.totals.changes)
