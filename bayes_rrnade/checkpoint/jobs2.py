"""From the record of a job of format 2 to one of format 3."""

import base64
import json
import re
import unicodedata
import zlib
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from .contents import Checkpoint

_ARRIVALS, _TRUSTED_AFTER = 200_000, 1000  # The rows that a server remembered, and a leap's steps.
_GUESSED = "text", "text that hardly ever repeats", "a row counter", "an id"  # Reasons for a column's role.
_MOST_TEXTS, _ROWS_A_TEXT = 32, 20
_NUMBER = re.compile(r"[\W_]*\d[\d\W_]*([eE][-+]?\d+)?")  # Digits, with any marks and signs.


def _with_floors(job: dict[str, Any], arrivals: int) -> dict[str, Any]:
    """Format 3 records the rows that a job has taken. Before, files left only each key's last time."""
    ledger, marks = dict(job["ledger"]), {}
    is_recorded = not ledger["files"] and arrivals < _ARRIVALS
    wall = job["plan"].get("wall", {})
    for key, (time, _, count, *rest) in ledger.pop("marks").items():
        step, leaps = rest[3:5] or (0, [])
        if count and wall.get("zone") and not wall["latest"]:  # Local times were kept as they were written.
            time, leaps = (
                _in_utc(time, wall["zone"]),
                [[_in_utc(t, wall["zone"]) for t in leap] for leap in leaps],
            )
        floor = [] if is_recorded else [time, count]
        marks[key] = [time, step, [[*leap, _TRUSTED_AFTER, step] for leap in leaps], *floor]
    plan = {"wall": {"learned_in_utc": {key: mark[0] for key, mark in marks.items()}}, "key_parts": []} | job[
        "plan"
    ]
    return {"mutes": []} | job | {"plan": plan, "ledger": ledger, "marks": marks}


def _in_utc(microseconds: int, zone: str) -> int:
    local = datetime(1970, 1, 1, tzinfo=ZoneInfo(zone)) + timedelta(microseconds=microseconds)
    return microseconds - (local.utcoffset() or timedelta()) // timedelta(microseconds=1)


def revisable(column: dict[str, Any]) -> dict[str, Any]:
    """Format 3 may revise a guessed role, by a tally of its cells. The column's known words start that."""
    if column["reason"].startswith(("the sum of ", "the copy of ")):
        return {"role": "empty", "reason": "no value yet; taken up when one comes"}
    if column["reason"] not in _GUESSED:
        return column | {"unit": ""}
    words = [word for word in column.get("spellings", {}).values() if not _NUMBER.fullmatch(word)]
    texts = [zlib.crc32(word.encode()) for word in words[:_MOST_TEXTS]] or list(range(_MOST_TEXTS))
    return column | {"unit": "", "tally": {"words": _ROWS_A_TEXT * len(texts), "texts": texts}}


def spellings_of(keys: list[str]) -> dict[str, str]:
    """Format 3 reads keys in NFC. One that was stored in another form goes on as it is spelled."""
    composed = {unicodedata.normalize("NFC", key): key for key in reversed(keys)}
    return {key: composed[key] for key in composed.keys() - set(keys)}


def in_format_3(saved: Checkpoint) -> Checkpoint:
    """The fingerprints of the rows that a server remembered become the array "arrivals"."""
    job = dict(saved.extra["job"])
    arrivals = np.frombuffer(base64.b64decode(job.pop("arrivals", "")), "<u8")
    job = _with_floors(job, len(arrivals))
    columns = job["plan"]["columns"] = {name: revisable(own) for name, own in job["plan"]["columns"].items()}
    if saved.kind == "Keyed" and (name := job["plan"]["choices"]["key"]):
        keys = list(map(str, json.loads(saved.arrays["keys"].tobytes())))
        columns[name]["spellings"] = columns[name].get("spellings", {}) | spellings_of(keys)
    return saved._replace(arrays={**saved.arrays, "arrivals": arrivals}, extra=saved.extra | {"job": job})
