"""Earlier checkpoints, kept beside the present one as `NAME.kept-1`, `NAME.kept-2` and so on."""

import glob
import os
import shutil
from contextlib import closing, suppress
from pathlib import Path

from ..errors import CheckpointError
from .database import Database, last_saved
from .disk import move, sync_folder
from .format import replacing

USUAL_COPIES = 3  # That a server and an operator's commands keep, unless told.
_BESIDE = "-wal", "-shm", ".journal"  # The files that belong to a checkpoint.


def kept(path: str) -> dict[int, Path]:
    """By number, oldest first."""
    file = Path(os.path.realpath(path))
    found = {p.name.rpartition("-")[2]: p for p in file.parent.glob(f"{glob.escape(file.name)}.kept-*")}
    return dict(sorted((int(number), other) for number, other in found.items() if number.isdecimal()))


def _copy(file: Path, target: Path) -> None:
    with replacing(target, file) as draft:
        shutil.copyfile(file, draft)


def keep(path: str, most: int, is_database: bool) -> None:
    """Add the last save to those kept, of which the newest `most` stay. Requests may go on meanwhile."""
    file = Path(os.path.realpath(path))
    target = file.with_name(f"{file.name}.kept-{max(kept(path), default=0) + 1}")
    if is_database:
        with closing(Database(file, snapshot=True)) as database:
            database.copy_to(target, file)
    else:
        _copy(file, target)
    for old in list(kept(path).values())[:-most]:
        with suppress(PermissionError):  # On Windows, one that is being read goes with the next.
            old.unlink()


def roll_back(path: str, number: int | None) -> tuple[int, Path]:
    """Put a kept checkpoint, by default the newest, in place. Returns its number and the old file."""
    file, earlier = Path(os.path.realpath(path)), kept(path)
    if not earlier:
        raise CheckpointError(f"{path} has no earlier checkpoints beside it. `run --keep N` keeps some")
    if (number := max(earlier) if number is None else number) not in earlier:
        raise CheckpointError(f"--to: {path} has no copy {number}, only {', '.join(map(str, earlier))}")
    last_saved(earlier[number])  # A corrupt one must not replace a whole one.
    with suppress(CheckpointError):
        last_saved(file)  # The last to close a database folds its log in.
    undone = file.with_name(f"{file.name}.undone")
    if file.exists():
        _copy(file, undone)
    for ending in _BESIDE:
        Path(f"{undone}{ending}").unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            move(Path(f"{file}{ending}"), Path(f"{undone}{ending}"))
    move(earlier[number], file)
    for newer in (other for own, other in earlier.items() if own > number):
        newer.unlink()
    sync_folder(file.parent)
    return number, undone
