"""What `compare` returns."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from ...checkpoint import StrPath
from ..report.ranking import LEARNED, Ranking
from ..report.recorder import Recorder

_GAIN = "gain", "gain_lower", "gain_upper"


class Comparison:
    """The methods' scores on the same rows. Printing it gives the table and the verdict."""

    def __init__(self, ranking: Ranking, recorder: Recorder) -> None:
        self._ranking, self._recorder = ranking, recorder

    @property
    def score(self) -> str:
        """The name of the score by which the methods are ranked."""
        return self._ranking.score.name

    @property
    def verdict(self) -> str:
        return " ".join(self._ranking.verdict)

    @property
    def methods(self) -> list[dict[str, Any]]:
        """Best first: each method's `name`, its summary, and its `gain` over "learned", with an interval."""
        return [
            {"name": s.name}
            | {
                k: None if math.isnan(v) else v
                for k, v in zip(_GAIN, (s.gain, s.lower, s.upper), strict=True)
            }
            | copy.deepcopy(s.summary)
            for s in self._ranking.standings
        ]

    @property
    def table(self) -> pd.DataFrame:
        """The scores and gains of `methods`, under their names."""
        table = pd.DataFrame(self.methods).set_index("name")
        others = [n for n in ("mean_log_density", "coverage_90", "mae", "accuracy", "log_loss") if n in table]
        return table[list(dict.fromkeys([self.score, *_GAIN, *others]))].astype(float)

    @property
    def summary(self) -> dict[str, Any]:
        """What ``bayes-rrnade compare --json`` prints."""
        batch, scored = self._recorder.batch, int(self._ranking.series.count(LEARNED).sum())
        return {
            "rows": self._recorder.rows,
            **({"batch": batch, "scored_rows": scored} if batch else {}),
            "score": self.score,
            "verdict": self.verdict,
            "best_fixed": self._ranking.best_fixed.name,
            "methods": self.methods,
        }

    def write_report(self, path: StrPath, *, title: str = "", notes: Sequence[str] = ()) -> None:
        """Write the comparison as one HTML file that needs no network, with `notes` as warnings."""
        from ..report.page import write_page

        write_page(path, self._recorder, title=title, ranking=self._ranking, notes=notes)

    def __repr__(self) -> str:
        return "\n".join([self.table.to_string(float_format="{:.4f}".format), "", *self._ranking.verdict])
