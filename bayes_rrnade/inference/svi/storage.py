"""A stream's `Progress` in a checkpoint: JSON values, and arrays under dotted paths."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..forgetting import Policy, Record
from ..gaussians import Bordered, Dense, LowRank, Matrix, Normal, taken
from ..stream import Snapshot, under, within
from . import covariance, programs
from .belief import Belief, Members
from .derived import Derived
from .guard import Guard
from .handler import Program
from .outline import Outline
from .progress import Last, Progress, Start
from .replay import Block, Replay
from .schedule import Schedule
from .state import State

Arrays = Mapping[str, np.ndarray]


def snapshot(learned: Progress) -> Snapshot:
    (state, corrected, carried, response), record, runs = learned.belief
    schedule = learned.schedule._asdict()
    arrays = (
        learned.structure.arrays() | {"response": response, "runs": runs} | under("record", record.arrays())
    )
    arrays |= _of_normal("state", state) | _of_normal("corrected", corrected)
    arrays |= under("schedule", {name: schedule.pop(name) for name in ("anchor", "patience")})
    facts: dict[str, Any] = {
        "structure": learned.structure.describe(),
        "schedule": schedule,
        "guard": learned.guard._asdict(),
    }
    parts = [_of_start("start", learned.start, carried), _of_replay(learned.replay)]
    if learned.last:
        facts["fingerprint"] = learned.last.fingerprint
        parts.append(_of_start("last", *learned.last[1:]))
    if learned.derived:
        batch, own = programs.stored(learned.derived.program, "derived")
        parts.append(({"derived": {"names": learned.derived.names, "batch": batch}}, own))
    for own_facts, own in parts:
        facts, arrays = facts | own_facts, arrays | own
    return facts, arrays


def resumed(
    facts: dict[str, Any], arrays: Arrays, model: Callable[..., Any], form: str, policy: Policy
) -> Progress:
    """Without a record, the checkpoint holds one belief, from which every member begins."""
    structure = Outline.described(facts["structure"], arrays)
    like = structure.normal(form).precision
    blank = Program(model, (), {}, structure.initial, reach=structure.reach)
    start, carried = _start("start", facts, arrays)
    state, corrected = _normal("state", arrays, like), _normal("corrected", arrays, like)
    if record := within("record", arrays):
        belief = Belief(
            Members(state, corrected, carried, arrays["response"]), Record.of_arrays(record), arrays["runs"]
        )
        schedule = Schedule(arrays["schedule.anchor"], arrays["schedule.patience"], **facts["schedule"])
        replay = _replay(facts["replay"], arrays, blank, like)
    else:
        belief = Belief.at_prior(structure, form, policy)._replace(record=policy.adopt(len(structure.dims)))
        state, corrected = taken((state, corrected), np.zeros(len(belief.record.shares), int))
        belief = belief._replace(members=belief.members._replace(state=state, corrected=corrected))
        schedule, replay = Schedule.at(belief.members.posterior, facts["rows"]), Replay.empty(state)
    derived = last = None
    if "derived" in facts:
        derived = Derived(
            facts["derived"]["names"], programs.restored(facts["derived"]["batch"], arrays, "derived", blank)
        )
    if "last" in facts:
        last = Last(facts["fingerprint"], *_start("last", facts, arrays))
    return Progress(structure, belief, schedule, replay, start, Guard(**facts["guard"]), derived, last)


def _of_normal(name: str, normal: Normal | None) -> dict[str, np.ndarray]:
    return under(name, {"mean": normal.mean, **normal.precision.arrays()}) if normal else {}


def _normal(name: str, arrays: Arrays, like: Matrix) -> Any:
    if not (own := within(name, arrays)):
        return None
    matrix: Matrix = (
        Dense(own["matrix"])
        if "matrix" in own
        else LowRank(own["diagonal"], own["directions"], covariance.RANK)
    )
    if "core" in own:
        matrix = Bordered.of_parts(own["core"], Dense(own["corner"]), own["border"], matrix)
    return Normal(own["mean"], covariance.converted(matrix, like))


def _of_start(name: str, start: Start, state: State | None) -> Snapshot:
    arrays = under(f"{name}.values", {key: value.ravel() for key, value in start.values.items()})
    facts = {
        "shapes": {key: value.shape for key, value in start.values.items()},
        "uncertain": start.uncertain,
    }
    return {name: facts}, arrays | (under(f"{name}.state", state._asdict()) if state else {})


def _start(name: str, facts: dict[str, Any], arrays: Arrays) -> tuple[Start, State | None]:
    values = {
        key: arrays[f"{name}.values.{key}"].reshape(shape) for key, shape in facts[name]["shapes"].items()
    }
    state = within(f"{name}.state", arrays)
    return Start(values, tuple(facts[name]["uncertain"])), State(**state) if state else None


def _of_replay(replay: Replay | None) -> Snapshot:
    if replay is None:
        return {"replay": None}, {}
    facts, arrays = _of_start("replay", Start(replay.carried), None)
    arrays |= _of_normal("replay.base", replay.base) | {
        "replay.faded": replay.faded,
        "replay.uneven": replay.uneven,
    }
    blocks = []
    for i, (program, rows, weights, marks) in enumerate(replay.blocks):
        batch, own = programs.stored(program, f"replay.{i}.batch")
        blocks.append([batch, rows])
        arrays |= own | {f"replay.{i}.weights": weights, f"replay.{i}.marks": marks}
    return {"replay": facts["replay"] | {"blocks": blocks, "joinable": replay.joinable}}, arrays


def _replay(facts: dict[str, Any] | None, arrays: Arrays, blank: Program, like: Matrix) -> Replay | None:
    if facts is None:
        return None
    blocks = tuple(
        Block(
            programs.restored(batch, arrays, f"replay.{i}.batch", blank),
            rows,
            arrays[f"replay.{i}.weights"],
            arrays[f"replay.{i}.marks"],
        )
        for i, (batch, rows) in enumerate(facts["blocks"])
    )
    base = _normal("replay.base", arrays, like)
    carried = _start("replay", {"replay": facts}, arrays)[0].values
    return Replay(blocks, base, arrays["replay.faded"], arrays["replay.uneven"], carried, facts["joinable"])
