"""Three single streams: many columns far ahead, a yearly cycle, and known inputs."""

from pathlib import Path

import numpy as np
import pandas as pd

from ..streams import read
from .methods import METHODS, rolling
from .scores import measure
from .sets import Protocol, load

# The split of the online forecasting papers (Pham et al. 2023), in months of 720 hours: the columns are
# standardised by the first four, and the sixth to the twentieth are scored.
ETT_FITTED, ETT_FIRST, ETT_END = 4 * 720, 5 * 720, 20 * 720
ETT_HORIZONS = 24, 48
YEAR_AHEAD = Protocol(horizon=365, season=364, dated=True)  # 52 weeks, so that weekdays match.
VIC_SCORED = 365 * 48  # The last year, of half-hours.
VIC_STEPS = (1, 24), (25, 48), (49, 144), (145, 336)  # Wide enough for each to have several holidays.
STRIDE = 53  # Between origins. It is prime, so they fall on every time of the day and day of the week.


def far_ahead(data: Path, every: int) -> pd.DataFrame:
    """ETTh2's seven columns together: the MSE over all steps up to each horizon."""
    frame, horizon = read(data, "ETTh2", ETT_END), max(ETT_HORIZONS)
    values = frame.drop(columns="date")
    values = (values - values[:ETT_FITTED].mean()) / values[:ETT_FITTED].std(ddof=0)
    origins, errors = range(ETT_FIRST, len(frame) - horizon + 1, STRIDE * every), []
    forecasts = rolling(values.assign(time=frame["date"]), origins, horizon, time="time")
    for origin, forecast in zip(origins, forecasts, strict=True):
        rows = values[forecast.columns].to_numpy()
        points = forecast.median().to_numpy(), forecast.paths.mean(axis=0), rows[origin - 1]
        errors.append([(rows[origin : origin + horizon] - point) ** 2 for point in points])
    table = {f"MSE, {h} steps": np.array(errors)[:, :, :h].mean(axis=(0, 2, 3)) for h in ETT_HORIZONS}
    return pd.DataFrame(table, pd.Index(["our median", "our mean", "last value"], name="forecast"))


def year_ahead(data: Path) -> pd.DataFrame:
    """The last 365 days of peyton_manning, from one origin. The days that it lacks are empty rows."""
    (frame,) = load(data, "peyton_manning")
    series = [frame.astype({"time": "datetime64[ns]"}).set_index("time").asfreq("D").reset_index()]
    found = {name: measure(METHODS[name], series, YEAR_AHEAD) for name in ("ours", "seasonal naive")}
    table = pd.DataFrame(found).T.rename_axis("method")
    table.loc["seasonal naive", "coverage_80"] = np.nan
    return table[["mase", "coverage_80"]].set_axis(["MASE", "80% covers"], axis=1)


def known_inputs(data: Path, every: int) -> pd.DataFrame:
    """vic_elec's mean absolute error up to a week ahead. The temperature given is the one that came."""
    (frame,), horizon = load(data, "vic_elec"), VIC_STEPS[-1][1]
    origins = range(len(frame) - VIC_SCORED, len(frame) - horizon + 1, STRIDE * every)
    ahead = np.add.outer(origins, np.arange(horizon))
    errors = {}
    for inputs in ([], ["holiday"], ["holiday", "temperature"]):
        forecasts = rolling(frame[["time", *inputs, "value"]], origins, horizon, time="time", inputs=inputs)
        medians = np.array([forecast.median()["value"] for forecast in forecasts])
        errors[f"MAE with {' and '.join(inputs) or 'no inputs'}"] = abs(
            medians - frame["value"].to_numpy()[ahead]
        )
    holiday, lines = frame["holiday"].to_numpy()[ahead] == 1, {}
    for days, chosen in (("holidays", holiday), ("other days", ~holiday)):
        for first, last in VIC_STEPS:
            cells = chosen & np.isin(np.arange(1, horizon + 1), range(first, last + 1))
            means = {name: pd.Series(error[cells]).mean() for name, error in errors.items()}
            lines[f"{days}, {first} to {last}"] = {"values": cells.sum()} | means
    return pd.DataFrame.from_dict(lines, orient="index").rename_axis("days, steps ahead")
