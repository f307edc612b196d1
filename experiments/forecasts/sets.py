"""The twelve public sets: how each is cut into windows, and what has been published for it."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ..streams import read

GIFT_EVAL = "SalesforceAIResearch/gift-eval at 4fd98a9, zero-shot entries without declared leakage"
CHRONOS_ZERO_SHOT = "autogluon/fev at 1bc95fd, benchmarks/chronos_zeroshot"
FEV_BENCH = "autogluon/fev at 1bc95fd, benchmarks/fev_bench"


@dataclass(frozen=True)
class Protocol:
    """The last `windows` blocks of `horizon` rows are forecast, each from all the rows before it."""

    horizon: int
    season: int  # The lag of MASE's scale, and of seasonal naive.
    dated: bool = False  # A model is given the times if there are any, and otherwise the `period`.
    period: int | None = None  # The cycle in rows, for those that cannot read it from times.
    windows: int = 1

    @property
    def scaled_loss(self) -> bool:
        """The sources divide the loss by MASE's scale (SQL) where windows roll, and else by Σ|y| (WQL)."""
        return self.windows > 1

    def origins(self, rows: int) -> list[int]:
        return [rows - back * self.horizon for back in range(self.windows, 0, -1)]


_HOURLY = {"season": 24, "dated": True, "period": 24, "windows": 20}
SETS = {
    "m4_hourly": Protocol(horizon=48, season=24, period=24),
    "m3_monthly": Protocol(horizon=18, season=12, period=12),
    "m3_quarterly": Protocol(horizon=8, season=4, period=4),
    "m3_yearly": Protocol(horizon=6, season=1),
    "hospital": Protocol(horizon=12, season=12, dated=True, period=12),
    "car_parts": Protocol(horizon=12, season=12, dated=True, period=12),
    "nn5_daily": Protocol(horizon=56, season=1, dated=True, period=7),
    "exchange_rate": Protocol(horizon=30, season=5),
    "epf_np": Protocol(horizon=24, **_HOURLY),
    "epf_de": Protocol(horizon=24, **_HOURLY),
    "epf_be": Protocol(horizon=24, **_HOURLY),
    "ett": Protocol(horizon=168, **_HOURLY),
}


class Published(NamedTuple):
    """The MASE of three classical methods; and the best MASE and loss of any entry, with their holders."""

    seasonal_naive: float
    auto_ets: float
    auto_theta: float
    mase: float
    mase_by: str
    loss: float
    loss_by: str
    source: str


PUBLISHED = {
    "m4_hourly": Published(1.193, 1.61, 2.46, 0.681, "EXAONE", 0.0190, "CHARM", GIFT_EVAL),
    "hospital": Published(0.921, 0.770, 0.761, 0.740, "FlowState", 0.0467, "FlowState", GIFT_EVAL),
    "car_parts": Published(1.201, 1.22, 1.23, 0.810, "Toto", 0.899, "Toto", GIFT_EVAL),
    "m3_monthly": Published(1.146, 0.863, 0.855, 0.829, "TimeCopilot", 0.0887, "TimesFM", CHRONOS_ZERO_SHOT),
    "m3_quarterly": Published(1.425, 1.144, 1.119, 1.119, "AutoTheta", 0.0699, "TiRex", CHRONOS_ZERO_SHOT),
    "m3_yearly": Published(3.172, 2.695, 2.610, 2.610, "AutoTheta", 0.1234, "TimesFM", CHRONOS_ZERO_SHOT),
    "nn5_daily": Published(1.292, 1.039, 1.046, 0.548, "TiRex", 0.1429, "TiRex", CHRONOS_ZERO_SHOT),
    "exchange_rate": Published(
        1.740, 1.643, 1.807, 1.352, "Chronos-Bolt", 0.0093, "Chronos-Bolt", CHRONOS_ZERO_SHOT
    ),
    "epf_np": Published(1.761, 2.324, 1.514, 0.783, "TabPFN-TS", 0.6120, "TiRex", FEV_BENCH),
    "epf_de": Published(1.709, 1.742, 1.407, 0.561, "TabPFN-TS", 0.4368, "TabPFN-TS", FEV_BENCH),
    "epf_be": Published(1.027, 1.393, 1.019, 0.601, "TS-ICL", 0.4761, "TS-ICL", FEV_BENCH),
    "ett": Published(1.323, 1.602, 1.285, 1.100, "TS-ICL", 0.8542, "TS-ICL", FEV_BENCH),
}


def load(data: Path, name: str) -> list[pd.DataFrame]:
    """A set's series. Each has the columns `time` and `value`; any others are known inputs."""
    if name == "ett":  # Each column of the two hourly transformers is a series of its own.
        tables = (read(data, file).set_index("date").rename_axis("time") for file in ("ETTh1", "ETTh2"))
        return [column.rename("value").reset_index() for table in tables for _, column in table.items()]
    table = read(data / "forecast", name)
    if "series" in table:
        return [rows for _, rows in table.groupby(table.pop("series"), sort=False)]
    return [table]
