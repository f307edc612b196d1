"""Earlier checkpoints, kept beside the present one as `NAME.kept-1`, `NAME.kept-2` and so on."""

import glob
import os
import shutil
from pathlib import Path

from .. import checkpoint
from ..errors import CheckpointError
from .journal import journal_of

USUAL_COPIES = 3  # That a server and an operator's commands keep, unless told.


def kept(path: str) -> dict[int, Path]:
    """By number, oldest first."""
    file = Path(os.path.realpath(path))
    found = {
        other.name.rpartition("-")[2]: other for other in file.parent.glob(f"{glob.escape(file.name)}.kept-*")
    }
    return dict(sorted((int(number), other) for number, other in found.items() if number.isdecimal()))


def _duplicate(source: Path, target: Path) -> None:
    """A save replaces the file, and never writes into it, so a second name for it is a copy."""
    try:
        os.link(source, target)
    except OSError:  # Not every file system has links.
        draft = source.with_name(f".{source.name}.{'0' * 8}.tmp")
        try:
            os.replace(shutil.copy2(source, draft), target)
        except OSError as error:
            draft.unlink(missing_ok=True)
            raise CheckpointError(f"cannot write {target}: {error.strerror or error}") from None


def keep(path: str, most: int) -> None:
    """Add the present checkpoint to those kept, of which the newest `most` stay."""
    file, earlier = Path(os.path.realpath(path)), kept(path)
    if not (earlier and os.path.samefile(file, earlier[max(earlier)])):
        _duplicate(file, file.with_name(f"{file.name}.kept-{max(earlier, default=0) + 1}"))
    for old in list(kept(path).values())[:-most]:
        old.unlink()


def roll_back(path: str, number: int | None) -> tuple[int, Path]:
    """Put a kept checkpoint, by default the newest, in place. Returns its number and the old file."""
    file, earlier = Path(os.path.realpath(path)), kept(path)
    if not earlier:
        raise CheckpointError(f"{path} has no earlier checkpoints beside it. `run --keep N` keeps some")
    if (number := max(earlier) if number is None else number) not in earlier:
        raise CheckpointError(f"--to: {path} has no copy {number}, only {', '.join(map(str, earlier))}")
    checkpoint.read(earlier[number])  # A corrupt one must not replace a whole one.
    undone = file.with_name(f"{file.name}.undone")
    for old in (undone, journal_of(undone)):
        old.unlink(missing_ok=True)
    if file.exists():
        _duplicate(file, undone)
    os.replace(earlier[number], file)
    if journal_of(file).exists():
        os.replace(journal_of(file), journal_of(undone))
    for newer in (other for own, other in earlier.items() if own >= number):
        newer.unlink(missing_ok=True)
    checkpoint.sync_folder(file.parent)
    return number, undone
