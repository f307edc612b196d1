"""What a user can say about the input, and the limits on it."""

import codecs
from dataclasses import dataclass

from ...errors import InputError

MAX_COLUMNS = 10_000
MAX_LINE = 16 * 2**20  # characters in one row
MAX_CELLS = 2_000_000  # in one block, however sparse the rows
MAX_UNPACKED = 4 * 2**30  # bytes of a packed file that must be copied to disk to be read, as Parquet must
MAX_UNPACKED_AT_ONCE = 2**28  # bytes in a zip whose method cannot be unpacked a piece at a time
MAX_WORKBOOK = 2**30  # bytes that a workbook unpacks to
BLOCK_CELLS = 200_000  # in a block, where the reader is free to choose
SAMPLE_ROWS = 5_000  # the rows that decide the columns' roles


@dataclass(frozen=True)
class Spelling:
    """How the files are written. Whatever is None is found out from the files themselves."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    dates: str | None = None
    skip_lines: int | None = None
    names: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    exact_text: bool = False
    skip_bad_lines: bool = False
    zone: str | None = None
    long: tuple[str, ...] = ()  # the columns with a metric's name and its value
    sheet: str | None = None
    sheet_option: str = "--sheet"  # for messages

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise InputError(f"--separator takes one character, 'tab' or 'space', not {self.separator!r}")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal takes '.' or ',', not {self.decimal!r}")
        if self.dates not in (None, "dmy", "mdy", "ymd"):
            raise InputError(f"--dates takes dmy, mdy or ymd, not {self.dates!r}")
        if self.long and (len(self.long) != 2 or self.long[0] == self.long[1]):
            raise InputError("--long takes two columns, a metric's name and its value, such as metric,value")
        if self.zone is not None and not _is_zone(self.zone):
            raise InputError(f"--zone takes a time zone's name, such as Europe/Berlin, not {self.zone!r}")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise InputError(f"--encoding: {self.encoding!r} is not a known text encoding") from None


def _is_zone(name: str) -> bool:
    from ...series.calendar.zones import is_known  # Not before it is needed: `--help` does without pandas.

    return is_known(name)


@dataclass(frozen=True)
class Choices:
    """The columns that the user named, by what they are for."""

    label: str | None = None
    target: str | None = None
    key: str | None = None
    time: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.label and self.target:
            raise InputError("give --label (classes) or --target (a number), not both")
        if empty := [option for option, name in self.named() if not name.strip()]:
            raise InputError(f"--{empty[0]} needs a column's name")
        if len(self.time) > 6:
            raise InputError("--time takes at most six columns: year, month, day, hour, minute and second")

    @property
    def outcome(self) -> str | None:
        """The column to predict, if there is one."""
        return self.label or self.target

    def named(self) -> list[tuple[str, str]]:
        """Every (option, column) pair."""
        values = {option: (v,) if isinstance(v, str) else v or () for option, v in vars(self).items()}
        return [(option, name) for option, names in values.items() for name in names]
