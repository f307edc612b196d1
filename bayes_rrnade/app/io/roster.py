"""What each column is for. A checkpoint keeps the plan, so that every later file is read as the first was."""

import copy
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from .options import Choices
from .tally import Tally
from .times import Clock
from .wall_clock import WallClock

NUMBER_ROLES = ("modelled", "input", "target")
TEXT_ROLES = ("category", "label")
# The reasons of guessed roles, which later rows may contradict.
NUMBERS, TEXT, UNIQUE = "numbers", "text", "text that hardly ever repeats"
FLAG, CALENDAR, COUNTER, ID = "a flag: 0 or 1", "a calendar code", "a row counter", "an id"


@dataclass
class Column:
    """A role (modelled, input, category, time, label, target, key, ignored or empty), and its reason."""

    role: str
    reason: str
    spellings: dict[str, str] = field(default_factory=dict)  # see `text.read_text`
    unit: str | None = None  # see `units`; "" for plain numbers, and None before the first
    tally: Tally | None = None  # while the role may be revised
    words: list[int] = field(default_factory=list)  # digests of what it held while it was taken for text

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Column":
        if counts := saved.get("tally"):
            own: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in counts.items()}
            return replace(cls(**saved), tally=Tally(**own))
        return cls(**saved)


@dataclass
class Roster:
    choices: Choices
    columns: dict[str, Column]
    clock: Clock | None = None
    decimal: str | None = None
    scored: list[str] = field(default_factory=list)  # modelled at the start, or by a revision
    classes: list[str] = field(default_factory=list)  # the labels of the first rows
    wall: WallClock = field(default_factory=WallClock)
    key_parts: list[str] = field(default_factory=list)  # the columns of a key that is made of several

    def having(self, *roles: str) -> list[str]:
        return [name for name, column in self.columns.items() if column.role in roles]

    @property
    def time(self) -> str | None:
        """The name of the frames' one time column."""
        return self.clock.columns[0] if self.clock else None

    @property
    def inputs(self) -> list[str]:
        return self.having("input")

    @property
    def flags(self) -> list[str]:
        """The inputs that nobody named as such, and that are no calendar codes."""
        return [name for name in self.inputs if self.columns[name].reason == FLAG]

    def copy(self) -> "Roster":
        """One that reading can change without changing this. Quicker than a deep copy, with many keys."""
        columns = {name: replace(c, spellings=dict(c.spellings)) for name, c in self.columns.items()}
        wall = WallClock(**{name: copy.copy(value) for name, value in vars(self.wall).items()})
        return replace(self, columns=columns, clock=copy.copy(self.clock), wall=wall)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"order": list(self.columns)}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Roster":
        choices = {k: tuple(v) if isinstance(v, list) else v for k, v in saved["choices"].items()}
        columns = {name: Column.from_dict(saved["columns"][name]) for name in saved["order"]}
        clock = Clock(**saved["clock"]) if saved["clock"] else None
        rest = saved["decimal"], saved["scored"], saved["classes"], WallClock(**saved["wall"])
        return cls(Choices(**choices), columns, clock, *rest, saved["key_parts"])  # type: ignore[arg-type]
