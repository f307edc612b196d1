"""What a job keeps in its checkpoint beside the model, and whether a new command agrees with it."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ...errors import CheckpointError
from ...settings import gather
from ..io import roles
from ..io.options import Choices, Spelling
from ..io.roster import Column, Roster
from .account import Mark, latest
from .ledger import Ledger
from .mutes import Mute
from .settings import of_incidents, own_bounds

MAX_POSITIONS = 64
ALARMS = "alarm_budget", "cool_down", "direction", "min_deviation"  # The settings that may change.


@dataclass
class Saved:
    plan: Roster
    options: dict[str, Any]  # those that a later command must repeat or leave out
    settings: dict[str, Any]  # the estimator's, likewise
    ledger: Ledger = field(default_factory=Ledger)  # of rows without a time
    marks: dict[str, Mark] = field(default_factory=dict)  # by key
    positions: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # of result files, by option
    sums: dict[str, float] = field(default_factory=dict)  # behind the summary of all runs
    mutes: list[Mute] = field(default_factory=list)
    closed: list[dict[str, Any]] = field(default_factory=list)  # incidents whose end a server must yet tell
    in_first_history: bool = False  # a follower has not yet reached the present, so none of them is told
    keep: int | None = None  # earlier checkpoints, if the user has said how many
    drops: int = 0  # how often keys have been dropped
    waiting: Any = None  # a last line that may have been half written
    extra: Any = None  # the user's own values

    def to_dict(self) -> dict[str, Any]:
        marks = {key: list(vars(mark).values()) for key, mark in self.marks.items()}
        job = vars(self) | {"plan": self.plan.to_dict(), "ledger": self.ledger.to_dict(), "marks": marks}
        return {"job": job | {"mutes": list(map(asdict, self.mutes))}}

    @classmethod
    def from_dict(cls, extra: dict[str, Any]) -> "Saved":
        job = dict(extra["job"])
        plan, ledger = Roster.from_dict(job["plan"]), Ledger.from_dict(job["ledger"])
        mutes, marks = [Mute(**m) for m in job["mutes"]], {k: Mark(*m) for k, m in job["marks"].items()}
        job.update(plan=plan, ledger=ledger, mutes=mutes, marks=marks)
        return cls(**job)

    def last_time(self, key: str | None = None) -> int | None:
        """Of a key, or else of any, as results show it."""
        return None if (last := latest(self.marks, key)) is None else self.plan.wall.written(last)

    def remember(self, option: str, position: dict[str, Any]) -> None:
        others = [other for other in self.positions.get(option, []) if other["path"] != position["path"]]
        self.positions[option] = [position, *others][:MAX_POSITIONS]

    def agree(self, path: str, choices: Choices, options: dict[str, Any], settings: dict[str, Any]) -> None:
        """Refuse a command that contradicts the checkpoint. `--ignore` and `--missing` may grow."""
        plan = self.plan
        if "sheet" in options:  # Another sheet is like another file.
            self.options = self.options | {"sheet": options["sheet"]}
        if set(options.get("missing", ())) > set(self.options.get("missing", ())):
            self.options = self.options | {"missing": options["missing"]}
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
        long, sheet = tuple(self.options.get("long", ())), self.options.get("sheet")
        return replace(given, missing=missing, exact_text=exact, long=long, sheet=sheet)


def _refuse_changes(path: str, had: dict[str, Any], asked: dict[str, Any]) -> None:
    for option, value in asked.items():
        if _normal(value) != _normal(old := had.get(option)):
            flag = "--" + option.replace("_", "-")
            before = f"with {flag} {_shown(old)}" if old or old == 0 else f"without {flag}"
            way = "change it with `bayes-rrnade alarms`" if option in ALARMS else "start a new checkpoint"
            raise CheckpointError(
                f"{path} was made {before}, and cannot go on with {flag} {_shown(value)}. "
                f"Leave the option out, or {way}"
            )


def _normal(value: Any) -> Any:
    return sorted(value) if isinstance(value, list | tuple) else value


def _shown(value: Any) -> str:
    if isinstance(value, dict) and "policy" in value:
        value = value.get("rho", "mhpp" if value.get("multiple") else value["policy"])
    if not isinstance(value, list | tuple):
        return str(value)
    return ",".join("{}={}".format(*item) if isinstance(item, tuple) else str(item) for item in value)
