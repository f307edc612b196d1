"""What the user asked of a job."""

from dataclasses import dataclass, field
from typing import Any

from ..io.options import Choices, Spelling


@dataclass
class Job:
    """What the user asked for."""

    files: list[str]
    choices: Choices = field(default_factory=Choices)
    spelling: Spelling = field(default_factory=Spelling)
    settings: dict[str, Any] = field(default_factory=dict)
    rows: int | None = None
    delay: int | None = None
    out: str | None = None
    events: str | None = None
    checkpoint: str | None = None
    save_every: float = 30.0
    keep: int | None = None
    sort_pipes: bool = False  # Whether a pipe is read to its end, as a file is.

    def lasting_options(self) -> dict[str, Any]:
        """The options given, the estimator's apart, that shape what a checkpoint has learned."""
        spelling = self.spelling
        given = {"missing": list(spelling.missing), "exact_text": spelling.exact_text, "zone": spelling.zone}
        given |= {"long": list(spelling.long), "sheet": spelling.sheet}
        given = {name: value for name, value in given.items() if value}
        delay = {} if self.delay is None else {"delay": self.delay}
        return given | delay
