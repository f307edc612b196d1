"""The commands that look into a job's checkpoint, and change it."""

from typing import Annotated, Any

import typer

from .console import say, warn
from .options import AlarmBudget, Direction, Json, MinDeviation, Model, Text, option
from .tables import show_checkpoint

File = Annotated[str, typer.Argument(metavar="CHECKPOINT", show_default=False)]
Keys = Annotated[list[str], typer.Argument(metavar="KEY", help="As `inspect` lists it.", show_default=False)]
OneKey = Annotated[Text, option("--key", "KEY", "Only this key.")]
Column = Annotated[Text, option("--column", "COL", "Only this column.")]


def inspect(file: File, as_json: Json = False) -> None:
    """Show what a checkpoint holds. A job may be running."""
    from ..io.writer import strict_json
    from ..job import inspection

    found = inspection.inspect(file, warn)
    if as_json:
        print(strict_json(found))
    else:
        show_checkpoint(found, inspection.telling_settings(found))


def rollback(
    file: File,
    to: Annotated[int | None, option("--to", "N", "A number from `inspect`; by default the newest.")] = None,
) -> None:
    """Go back to an earlier checkpoint."""
    from ...checkpoint import copies
    from ..job.store import locked

    with locked(file):
        number, undone = copies.roll_back(file, to)
    say(f"{file} is back at copy {number}. What it held is now in {undone.name}.")


def _operate(file: str, operation: str, **given: Any) -> None:
    from ..job.access import operate

    say(operate(file, operation, given, warn))


def drop(file: File, keys: Keys) -> None:
    """Forget keys that are retired."""
    _operate(file, "drop", keys=keys)


def reset(file: File, keys: Keys) -> None:
    """Let keys start afresh from their next rows."""
    _operate(file, "reset", keys=keys)


def mute(
    file: File,
    key: OneKey = None,
    column: Column = None,
    since: Annotated[Text, option("--from", "TIME", "The first time that is muted.")] = None,
    until: Annotated[Text, option("--until", "TIME", "The first time that is not.")] = None,
    span: Annotated[Text, option("--for", "SPAN", "Such as `2h`, from `--from` or the last row.")] = None,
) -> None:
    """Neither learn from a key or a column nor report on it, for a time."""
    _operate(file, "mute", key=key, column=column, since=since, until=until, span=span)


def unmute(file: File, key: OneKey = None, column: Column = None) -> None:
    """Lift mutes."""
    _operate(file, "unmute", key=key, column=column)


def alarms(
    file: File,
    alarm_budget: AlarmBudget = None,
    cool_down: Annotated[
        int | None, option("--cool-down", "N", "Rows without an alarm after each.", "Model")
    ] = None,
    direction: Direction = None,
    min_deviation: MinDeviation = None,
) -> None:
    """Change the alarm settings, and keep all that was learned."""
    given = Model(alarm_budget=alarm_budget, direction=direction, min_deviation=min_deviation).settings()
    _operate(file, "alarms", cool_down=cool_down, **given)


COMMANDS = inspect, rollback, drop, reset, mute, unmute, alarms
