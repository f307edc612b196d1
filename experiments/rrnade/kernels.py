"""What the kernels add to the Pyro model, in nats a row: python -m experiments.rrnade.kernels --data DIR"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_rrnade import RRNADE, DensityEstimator, StreamingSVI

from ..markdown import header, line
from ..streams import read
from .streamed import BATCH, ROWS, STREAMS, WARM_UP, columns_of

NO_CYCLE = {"period": ROWS + 1}  # One that never comes round.
FAULTS = {1024: "outage", 2048: "wild value", 3072: "leap"}  # By the row at which each begins.
OUTAGE = 4 * BATCH


def in_pyro(frame: pd.DataFrame) -> np.ndarray:
    """Each batch's mean score."""
    stream, scores = StreamingSVI(RRNADE(frame.shape[1])), []
    for batch in np.split(frame.to_numpy(float), len(frame) // BATCH):
        scores.append(stream.log_predictive(batch) / BATCH)
        stream.update(batch)
    return np.array(scores)


def estimated(frame: pd.DataFrame, **settings: Any) -> np.ndarray:
    rows = DensityEstimator(**settings).run(frame, intervals=False).rows
    return rows["log_density"].to_numpy().reshape(-1, BATCH).mean(axis=1)


def spoiled(frame: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """With the `FAULTS`; and which batches after the warm-up hold none of them, nor the first row after."""
    x, (outage, wild, leap) = frame.to_numpy(float, copy=True), FAULTS
    spread, sound = x.std(axis=0), np.arange(0, ROWS, BATCH) >= WARM_UP
    x[outage : outage + OUTAGE], x[wild], x[leap:] = 0, 1e6 * spread, x[leap:] + 100 * spread
    sound[[*range(outage // BATCH, (outage + OUTAGE) // BATCH + 1), wild // BATCH, leap // BATCH]] = False
    return pd.DataFrame(x), sound


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real streams")
    data, lines = parser.parse_args().data, []
    header("stream", "linear path", "update", "cycles", "guards")
    for name in STREAMS:
        frame = columns_of(data, name)
        ladder = [in_pyro(frame), estimated(frame, engine="pyro", **NO_CYCLE), estimated(frame, **NO_CYCLE)]
        gains = np.diff([each[WARM_UP // BATCH :].mean() for each in (*ladder, estimated(frame))])
        faulty, sound = spoiled(frame)
        guards = (estimated(faulty, **NO_CYCLE) - ladder[2]) - (in_pyro(faulty) - ladder[0])
        lines.append([*gains, guards[sound].mean()])
        line(name, *(f"{gain:+.2f}" for gain in lines[-1]))
    line("mean", *(f"{gain:+.2f}" for gain in np.mean(lines, axis=0)))
    flights = read(data, "airlines_moa_prefix", ROWS)[["Length", "AirportFrom", "AirportTo"]]
    gain = estimated(flights, inputs=["AirportFrom", "AirportTo"]) - estimated(flights[["Length"]])
    print(f"\npools: {gain[WARM_UP // BATCH :].mean():+.2f} for a flight's length, given its airports")


if __name__ == "__main__":
    main()
