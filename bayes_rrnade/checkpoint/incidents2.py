"""Format 2 judged incidents in eight smoothed lanes and in bands. Their nearest successors take over."""

import numpy as np

Arrays = dict[str, np.ndarray]
_LANES = [0, 2, 3, 6]  # That stand for the spike, shift, level and cycle tests.
_DEPTH, _SEATS = 3, 4
_CYCLE_RECORD, _CYCLE_LIMIT = 3.0, 6.0  # The cycle's were in the column's units, and are now in spreads.


def _first_of(width: int, values: np.ndarray, dtype: type = np.int64) -> np.ndarray:
    return np.pad(values[:, None], ((0, 0), (0, width - 1))).astype(dtype)


def _normal(old: Arrays) -> Arrays:
    lanes, trail = old["columns.normal.lanes"][:, :, _LANES], old["columns.trail"]
    age, cycle_age, _, _, unit, moves = old["columns.normal.status"].T[:6]
    baseline, typical = lanes[:, 1].copy(), old["columns.normal.lanes"][:, 2, [0, 2, 5, 7]]
    record, limit = (lanes[:, at : at + 2].swapaxes(1, 2).copy() for at in (7, 9))
    baseline[:, 3], typical[:, 3], record[:, 3], limit[:, 3] = np.nan, 0.0, _CYCLE_RECORD, _CYCLE_LIMIT
    whole = {"seen": old["columns.status"][:, 8], "moves": moves, "rows": trail[:, 1]}
    whole["age"] = np.stack([age, age, age, cycle_age], 1)
    floats = {"unit": unit, "values": trail[:, 0], "baseline": baseline, "typical": typical}
    return (
        {name: a.astype(np.int64) for name, a in whole.items()} | floats | {"record": record, "limit": limit}
    )


def _profiles(old: Arrays) -> Arrays:
    high, low = old["columns.bands.edges"][..., 0], old["columns.bands.edges"][..., 1]
    spread = np.fmax(abs(high - low) / 4, old["columns.normal.status"][:, 4, None, None] / 2)
    laps = np.where(np.isnan(high), 0, 3).astype(np.float32)
    return {"mean": np.nan_to_num((high + low) / 2), "spread": spread, "laps": laps}


def incidents_of(old: Arrays) -> Arrays:
    """From the arrays that lay under ``incidents.``; those of format 1 are none."""
    if not old:
        return {}
    number, row, time, since, severity, value, expected, reason = old["members"].T
    state, _, side, half, duration, _, calm, _, _, seen, absence = old["columns.status"].T
    going, peak = (number > 0) & (reason < 0), 2 * half * (1 - 2 * side) + (half == 0)
    nest = {
        "since": np.where(going, since, seen - duration),
        "until": seen - calm,
        "incident": number * going,
    }
    nest |= {"duration": duration, "steady": duration, "calm": calm, "side": side}
    levels = {"expected": old["columns.normal.lanes"][:, 1, 0], "peak": peak, "grown_to": abs(peak)}
    members = {"row": row, "began": since, "since": since, "until": seen, "reason": reason}
    worst = {"id": number, "time": time, "severity": severity, "value": value, "expected": expected}
    count, opened, rows = old["status"][:3, None].astype(np.int64)
    column = {"depth": (state > 0).astype(np.int64), "absence": absence.astype(np.int64), "value": value}
    parts = {
        "columns.normal": _normal(old),
        "columns.profiles": _profiles(old),
        "columns.column": column | {"expected": expected, "low": peak.clip(max=0), "high": peak.clip(min=0)},
        "columns.nest": {name: _first_of(_DEPTH, a) for name, a in nest.items()}
        | {name: _first_of(_DEPTH, a, float) for name, a in levels.items()},
        "groups.members": {name: _first_of(_SEATS, a) for name, a in members.items()}
        | {name: _first_of(_SEATS, a, float) for name, a in worst.items()},
        "groups": {"number": count, "opened_row": opened, "rows": rows, "block_began": rows, "began": opened},
    }
    return {
        f"{part}.{name}": np.ascontiguousarray(a) for part, own in parts.items() for name, a in own.items()
    }
