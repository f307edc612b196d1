"""Pickles of format 1, which held a model's attributes as they were, read as checkpoints of that format.

`aliases` hands pickle the classes below in place of those that are gone.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from . import packed1
from .contents import Checkpoint
from .format import to_bytes
from .format1 import ESTIMATORS, Format1
from .migrations import migrate

State = Mapping[str, Any]
Code = dict[str, Any]
_PREDICTIVE = "location scale floor reach warm plain last slope epistemic mixture tilt turn coupling"


class Fields(tuple[Any, ...]):
    """Stands in for a NamedTuple."""

    def __new__(cls, *fields: Any) -> Self:
        return super().__new__(cls, fields)


class Attributes:
    """Stands in for a plain object."""


class Machine:
    """Stands in for a machine."""

    def __setstate__(self, state: tuple[Any, Any, dict[str, np.ndarray]]) -> None:
        self.settings, self.parts, self.arrays = state


def attributes(model: Any, kind: str, state: State, restore: Callable[..., Any]) -> State:
    """Those that a pickle gives `model`. Only one of format 1 comes to a model that has none yet."""
    if "_lock" in vars(model):
        return state
    saved, code = _to_checkpoint(kind, state)
    ours = vars(restore(saved, "the pickle", **code))
    labels = "_codes", "_delayed"  # JSON makes them plainer.
    return ours | {name: value for name, value in state.items() if name not in ours or name in labels}


def _to_checkpoint(kind: str, state: State) -> tuple[Checkpoint, Code]:
    """A checkpoint of the present format, and the user's code that goes with it."""
    if kind in ESTIMATORS:
        machine = state["_machine"]
        own = {name: getattr(machine.settings, name) for name in ("cell", "head")}
        code = {name: value for name, value in own.items() if callable(value)}
        return _estimator(kind, described(machine.settings), machine.parts, machine.arrays, state), code
    return _keyed(state) if kind == "Keyed" else _batch_learner(kind, state)


def described(settings: Any) -> dict[str, Any]:
    """Newer settings take their defaults, and so does `Learned`, whose own no estimator has used."""
    learned = {"forgetting": "learned"} if settings.forgetting.name == "learned" else {}
    return type(settings)(**vars(settings) | learned).describe()


def distribution(state: State) -> State:
    """The attributes of a `Distribution`, from a pickle of any format."""
    if "_prediction" in state:
        return state
    ((predictive, (tame, joint, *_)),) = state["_pinned"]
    arrays = dict(zip(_PREDICTIVE.split(), predictive, strict=True))
    plain = {name: state[name] for name in ("columns", "_key")}
    count = len(state["columns"])  # It knew of no fences, and of no whole numbers.
    plain["_outcomes"] = state["_bounds"], np.tile([-np.inf, np.inf], (count, 1)), np.full(count, np.nan)
    return plain | {"_prediction": {"arrays": arrays, "tame": tame, "joint": joint}}


def rrnade(state: State, build: Callable[..., Any]) -> State:
    """The attributes of an `RRNADE`. Up to format 2, it had the published form alone."""
    if (old := state.get("_layout")) is None:
        return state
    return vars(build(old.width, old.cell, old.hidden, old.components, state["_seed"], published=True))


def _estimator(kind: str, settings: State, parts: Any, arrays: State, own: State) -> Checkpoint:
    reports = own["_reports"]
    names = list(dict.fromkeys(name for _, _, named in reversed(reports) for name in named))
    table = np.full((len(reports), len(names), 3), np.nan)
    for line, (_, rho, named) in zip(table, reports, strict=True):
        line[[names.index(name) for name in named]] = rho
    facts = {
        "settings": settings,
        "parts": parts,
        "events": list(own["_events"]),
        "changes": list(own["_changes"]),
        "reports": {"rows": [row for row, _, _ in reports], "parts": names},
        "unreadable": own["_unreadable"],
        "delayed": list(own.get("_delayed", ())),
        "classes": list(own.get("_codes", ())),
    }
    return migrate(Checkpoint(kind, facts, {**arrays, "reports": table}), 1)


def _keyed(state: State) -> tuple[Checkpoint, Code]:
    """The template has been converted already, as any estimator is."""
    shelf = state["_shelf"]
    template = shelf.template._to_checkpoint()
    settings, carried = template.facts["settings"], len(template.arrays["network.history.carry"])

    def saved(packed: Any) -> bytes:
        if isinstance(packed, np.ndarray):  # A key that was not used since it was read from a checkpoint.
            return packed.tobytes()
        parts, prior, learned, own, waiting, batch = packed
        arrays = packed1.unpack(Format1(template.kind, settings, parts, carried), prior, learned)
        arrays["waiting.tickets"] = np.array(list(waiting), np.int64)
        arrays |= {"waiting.contexts": np.array(list(waiting.values())), "batch": np.array(batch)}
        return to_bytes(_estimator(template.kind, settings, parts, arrays, own))

    blobs = {"keys": json.dumps(list(shelf.models)).encode(), "template": to_bytes(template)}
    blobs |= {str(i): saved(packed) for i, packed in enumerate(shelf.models.values())}
    facts = {name: state[f"_{name}"] for name in ("key", "threads")}
    facts |= {"rows": state["_rows_seen"], "max_keys": shelf.max_keys}
    arrays = {name: np.frombuffer(blob, np.uint8) for name, blob in blobs.items()}
    return migrate(Checkpoint("Keyed", facts, arrays), 1), shelf.template._code()


def _batch_learner(kind: str, state: State) -> tuple[Checkpoint, Code]:
    facts = {"forgetting": state["_policy"].describe(), "seed": state["_seed"], "rows": state["_rows"]}
    arrays = dict(zip(("history.rows", "history.values"), state["_history"], strict=False))
    code: Code = {}
    if kind != "StreamingSVI":
        facts["settings"], belief = state["_settings"], state["_state"]
    else:
        facts["settings"], belief = {"plate": state["_plate"], "steps": state["_steps"]}, ()
        code["model"] = state["_model"]
        if state["_belief"] is not None:
            ((shapes,), plate, code["supports"], dims, inexact, prior), belief, posterior = state["_belief"]
            facts["structure"] = {"shapes": shapes, "plate": plate, "dims": dims, "inexact": inexact}
            facts["structure"]["supports"] = dict.fromkeys(shapes)
            arrays |= {"prior": np.stack(prior), "posterior": np.stack(posterior)}
    arrays |= dict(zip(("natural", "filters", "sizes", "weights"), belief, strict=False))
    return migrate(Checkpoint(kind, facts, arrays), 1), code
