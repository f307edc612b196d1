"""24-hour forecasts from a rolling origin, beside a seasonal naive forecast and statsforecast's AutoETS.

AutoETS needs ``pip install statsforecast`` and some minutes: ``--ets`` measures it, and keeps its figures in
``experiments/results/autoets.csv``.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from .streams import read

HORIZON, FIRST, STRIDE = 24, 2000, 53  # The stride is prime to 24, so origins fall on every hour.
TARGETS = {"ETTh1": "OT", "bike_hour": "cnt"}
LEVELS = np.arange(1, 20) / 20
RESULTS = Path(__file__).parent / "results" / "autoets.csv"


def times(frame: pd.DataFrame) -> pd.Series:
    """Of ETTh1 or of bike_hour."""
    if "date" in frame:
        return pd.to_datetime(frame["date"])
    return pd.to_datetime(frame["dteday"], format="%m/%d/%y") + pd.to_timedelta(frame["hr"], unit="h")


def hourly(data: Path, name: str) -> pd.DataFrame:
    """Columns time and y, with a line for every hour. Hours that the file lacks have no y."""
    frame = read(data, name)
    series = frame[TARGETS[name]].set_axis(times(frame))
    return series.asfreq("h").rename("y").rename_axis("time").reset_index()


def origins(frame: pd.DataFrame) -> range:
    return range(FIRST, len(frame) - HORIZON, STRIDE)


def ours(frame: pd.DataFrame) -> np.ndarray:
    """Every method gives quantiles shaped [origins, horizon, levels]."""
    from bayes_rrnade import DensityEstimator

    model, quantiles = DensityEstimator(time="time"), []
    for origin in origins(frame):
        model.run(frame[model.rows_seen : origin], intervals=False)
        quantiles.append(model.forecast(HORIZON).quantiles(LEVELS).to_numpy())
    return np.array(quantiles)


def seasonal_naive(frame: pd.DataFrame) -> np.ndarray:
    """The same hour of the day before, plus the quantiles of that rule's errors over the last eight weeks."""
    y, errors = frame["y"].ffill().to_numpy(), frame["y"].diff(24).to_numpy()
    spread = (np.nanquantile(errors[origin - 1344 : origin], LEVELS) for origin in origins(frame))
    return np.array([y[o - 24 : o, None] + q for o, q in zip(origins(frame), spread, strict=True)])


def auto_ets(frame: pd.DataFrame) -> np.ndarray:
    """Refitted on the last eight weeks at every twelfth origin, and filtered up to each origin."""
    from statsforecast.models import AutoETS

    y, widths, quantiles = frame["y"].ffill().to_numpy(), list(range(10, 100, 10)), []
    names = [*(f"lo-{width}" for width in widths[::-1]), "mean", *(f"hi-{width}" for width in widths)]
    for i, origin in enumerate(origins(frame)):
        if i % 12 == 0:
            start = origin - 1344
            model = AutoETS(season_length=24).fit(y[start:origin])
        forecast = model.forward(y[start:origin], HORIZON, level=widths)
        quantiles.append(np.column_stack([forecast[name] for name in names]))
    return np.array(quantiles)


def scores(frame: pd.DataFrame, quantiles: np.ndarray) -> dict[str, float]:
    """CRPS as twice the mean pinball loss over 19 levels, and the coverage of the 90% band."""
    y = np.array([frame["y"][origin : origin + HORIZON] for origin in origins(frame)])
    known = ~np.isnan(y)
    quantiles = np.maximum(quantiles[known], 0 if frame["y"].min() >= 0 else -np.inf)
    error = y[known][:, None] - quantiles
    return {
        "crps": 2 * np.maximum(LEVELS * error, (LEVELS - 1) * error).mean(),
        "coverage_90": ((error[:, 0] >= 0) & (error[:, -1] <= 0)).mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--ets", action="store_true", help="measure AutoETS, and nothing else")
    args = parser.parse_args()
    methods = {"AutoETS": auto_ets} if args.ets else {"ours": ours, "seasonal naive": seasonal_naive}
    frames = {name: hourly(args.data, name) for name in TARGETS}
    table = pd.DataFrame(
        {"stream": name, "method": method, **scores(frame, forecast(frame))}
        for name, frame in frames.items()
        for method, forecast in methods.items()
    )
    if args.ets:
        table.to_csv(RESULTS, index=False, float_format="%.5f")
    elif RESULTS.exists():
        table = pd.concat([table, pd.read_csv(RESULTS)])
    print(table.sort_values(["stream", "crps"]).to_string(index=False, float_format="%.3f"))


if __name__ == "__main__":
    main()
