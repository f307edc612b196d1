"""What a job keeps in its checkpoint beside the model, and whether a new command agrees with it."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import CheckpointError
from ..io import roles
from ..io.options import Choices, Spelling
from ..io.roster import Column, Roster
from ..settings import gather
from .ledger import Ledger
from .settings import of_incidents, own_bounds

MAX_POSITIONS = 8


@dataclass
class Saved:
    plan: Roster
    options: dict[str, Any]  # those that a later command must repeat or leave out
    settings: dict[str, Any]  # the estimator's, likewise
    ledger: Ledger = field(default_factory=Ledger)
    positions: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # of result files, by option
    sums: dict[str, float] = field(default_factory=dict)  # behind the summary of all runs

    def to_dict(self) -> dict[str, Any]:
        return {"job": vars(self) | {"plan": self.plan.to_dict(), "ledger": self.ledger.to_dict()}}

    @classmethod
    def from_dict(cls, extra: dict[str, Any]) -> "Saved":
        job = extra["job"]
        plan, ledger = Roster.from_dict(job["plan"]), Ledger.from_dict(job["ledger"])
        if "wall" not in job["plan"]:
            plan.wall.learned_in_utc = {key: mark.time for key, mark in ledger.marks.items()}
        return cls(**job | {"plan": plan, "ledger": ledger})

    def remember(self, option: str, position: dict[str, Any]) -> None:
        others = [other for other in self.positions.get(option, []) if other["path"] != position["path"]]
        self.positions[option] = [position, *others][:MAX_POSITIONS]

    def agree(self, path: str, choices: Choices, options: dict[str, Any], settings: dict[str, Any]) -> None:
        """Refuse a command that contradicts the checkpoint. Only `--ignore` may grow."""
        plan = self.plan
        choices = roles.resolve(choices, plan.columns, None)
        named = {option: value for option, value in vars(choices).items() if value and option != "ignore"}
        time = {"time": plan.clock.columns if plan.clock else ()}
        _refuse_changes(path, vars(plan.choices) | time | {"delay": 0} | self.options, named | options)
        given = (
            settings | own_bounds(plan, settings) | {n: self.settings[n] for n in ("inputs", "categories")}
        )
        given |= of_incidents(plan, settings, self.settings.get("watch", ()))
        asked = gather(self.settings, given.pop("config", None), given | {"time": plan.time})
        _refuse_changes(path, gather(self.settings, None, {}).describe(), asked.describe())
        for name in set(choices.ignore) - set(plan.choices.ignore):
            if name in plan.having("time", "key", "label", "target"):
                raise CheckpointError(f"--ignore: {path} needs {name!r} as its {plan.columns[name].role}")
            plan.columns[name] = Column("ignored", "--ignore")

    def spelling(self, given: Spelling) -> Spelling:
        """The spelling, with what the checkpoint knows of the values' meaning."""
        missing, exact = tuple(self.options.get("missing", ())), self.options.get("exact_text", False)
        return replace(given, missing=missing, exact_text=exact)


def _refuse_changes(path: str, had: dict[str, Any], asked: dict[str, Any]) -> None:
    for option, value in asked.items():
        if _normal(value) != _normal(old := had.get(option)):
            flag = "--" + option.replace("_", "-")
            before = f"with {flag} {_shown(old)}" if old or old == 0 else f"without {flag}"
            raise CheckpointError(
                f"{path} was made {before}, and cannot go on with {flag} {_shown(value)}. "
                "Leave the option out, or start a new checkpoint"
            )


def _normal(value: Any) -> Any:
    return sorted(value) if isinstance(value, list | tuple) else value


def _shown(value: Any) -> str:
    if isinstance(value, dict) and "policy" in value:
        value = value.get("rho", "mhpp" if value.get("multiple") else value["policy"])
    if not isinstance(value, list | tuple):
        return str(value)
    return ",".join("{}={}".format(*item) if isinstance(item, tuple) else str(item) for item in value)


@contextmanager
def locked(path: str) -> Iterator[None]:
    """Keep other jobs off a checkpoint. The system frees the lock when the process ends, however it ends."""
    from filelock import FileLock, Timeout

    lock = FileLock(os.path.realpath(path) + ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise CheckpointError(f"{path} is in use by another job") from None
    try:
        file = Path(path).resolve()
        for draft in file.parent.glob(f".{glob.escape(file.name)}.{'[0-9a-f]' * 8}.tmp"):
            draft.unlink()  # left by a job that was killed as it saved
        yield
    finally:
        lock.release()
