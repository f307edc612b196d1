"""The shape of a delimited file, found from its first lines: the separator, the header, the first row."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile

from ...errors import InputError
from . import dates, names, numbers
from .notes import quoted
from .source import Source

PROBE_LINES = 200
_UNIT = re.compile(r"[\[(].*[\])]|.{1,3}|.*[/°%].*")
_TIME = re.compile("time|date|when", re.IGNORECASE)
_LOGGER_MARKS = "TOA5", "TOACI1"  # The first cell of a line about the station, under which is the header.

Row = tuple[int, list[str]]  # a line's index and its cells


@dataclass(frozen=True)
class Heading:
    """What stands above a table's rows."""

    names: list[str]
    start: int  # the number of lines before the first row
    repeats: list[list[str]]  # the header and its units as written, which may come again among the rows
    comments: bool = False  # whether no row's first cell is text, so that a # there begins a comment

    def is_no_row(self, cells: list[str]) -> bool:
        """Whether a line's trimmed cells are blank, a comment, or a line of the heading again."""
        if not any(cells) or cells[: len(self.names)] in self.repeats:
            return True
        is_comment = cells[0].startswith("# ") and not any(map(numbers.is_number, cells))
        return self.comments and (is_comment or cells[0] in _LOGGER_MARKS)


@dataclass(frozen=True)
class Dialect:
    separator: str
    heading: Heading


def split(line: str, separator: str) -> list[str]:
    """One line's trimmed cells."""
    line = line.strip() if separator == " " else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def kind(cell: str) -> str:
    """One of "", "number", "time" and "word"."""
    if cell.casefold() in numbers.NO_NUMBER:
        return ""
    if numbers.is_number(cell):
        return "number"
    return "time" if dates.is_date(cell) or dates.is_clock(cell) else "word"


def shows_a_row(lines: list[str], source: Source) -> bool:
    """Whether a feed has sent enough for its layout to be known."""
    lines = [line for line in lines[source.spelling.skip_lines or 0 :] if line.strip()]
    if len(lines) > 5 or (lines and source.spelling.names):
        return True
    return bool(lines) and any(kind(cell.strip('" ')) == "number" for cell in re.split("[,;|\t ]", lines[-1]))


def find_dialect(lines: list[str], source: Source) -> Dialect | None:
    """The layout of a file that begins with `lines`; None if they are blank."""
    spelling = source.spelling
    skip = spelling.skip_lines or 0
    probe = [(i, line) for i, line in enumerate(lines) if i >= skip and line.strip(" \t,;|")]
    probe = [(i, line) for i, line in probe if not line.startswith("```")]
    separator = spelling.separator
    if probe and (told := re.fullmatch(r'"?sep=(.)"?', probe[0][1], re.IGNORECASE)):
        separator, probe = separator or told[1], probe[1:]
    if not probe:
        return None
    comments = _leading_comments([line for _, line in probe])
    separator = separator or _separator([line for _, line in probe[max(0, comments - 1) :]])
    return Dialect(separator, find_heading([(i, split(line, separator)) for i, line in probe], source))


def _leading_comments(lines: list[str]) -> int:
    return next((i for i, line in enumerate(lines) if not line.startswith("#")), 0)


def find_heading(rows: list[Row], source: Source) -> Heading:
    """From a table's first rows that are not blank."""
    spelling = source.spelling
    table = _Table(rows[_leading_comments([cells[0] if cells else "" for _, cells in rows]) :])
    is_logger = len(rows) > 1 and "".join(rows[0][1][:1]) in _LOGGER_MARKS
    header: Row | None
    if spelling.skip_lines is not None and not spelling.names:
        header, start = rows[0], rows[0][0] + 1
    else:
        header, start = _header(rows[is_logger:], table, bool(spelling.names))
    body = [cells for i, cells in rows if i >= start]
    passed = [(i, ", ".join(filter(None, cells))) for i, cells in rows if i < start and (i, cells) != header]
    if passed and not is_logger:
        source.notes.warn(
            "title",
            f"{source.at(passed[0][0] + 1)}: {quoted(passed[0][1])} is skipped as a title or units "
            f"({len(passed)} in all). To say where the header is, give --skip-lines",
        )
    written = header[1] if header else []
    if header and spelling.skip_lines is None and any(kind(cell) == "number" for cell in written):
        message = f"{source.at(header[0] + 1)} is taken as the header, though it has numbers"
        source.notes.warn("numbers in header", f"{message}. If it is a row, give --names")
    found = _names(written, body, source)
    repeats = [cells[: len(found)] for i, cells in rows if header and header[0] <= i < start]
    return Heading(found, start, repeats, 0 in table.typed)


def _separator(lines: list[str]) -> str:
    """The separator that cuts the most lines into the same number of cells."""

    def agreement(separator: str) -> float:
        width, count = Counter(len(split(line, separator)) for line in lines).most_common(1)[0]
        return count / len(lines) if width > 1 else 0

    if not re.search("[,;\t|]", lines[0]) and all(re.fullmatch(r"-?\d+(,\d+)?", x) for x in lines[1:]):
        return ";"  # one column, perhaps with decimal commas
    best = max("\t;|,", key=agreement)
    if agreement(best) > 0:
        return best
    last = split(lines[-1], " ")
    if agreement(" ") > 0.9 and 2 * sum(map(numbers.is_number, last)) > len(last):
        return " "
    return max(",;\t|", key=lambda separator: sum(separator in line for line in lines))


class _Table:
    """What the later of the first rows look like. A header has words where they have numbers or times."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = [cells for _, cells in rows[len(rows) // 2 :][:20]]
        self.width = Counter(map(len, self.rows)).most_common(1)[0][0]
        self.filled = max(sum(map(bool, cells)) for cells in self.rows)
        self.typed: dict[int, str] = {}
        for j in range(self.width):
            kinds = Counter(kind(cells[j]) for cells in self.rows if len(cells) == self.width)
            del kinds[""]
            if kinds and (usual := kinds.most_common(1)[0][0]) != "word":
                self.typed[j] = usual
        self._later = {(j, cell) for row in self.rows if self.fit(row) for j, cell in enumerate(row) if cell}

    def fit(self, cells: list[str]) -> float | None:
        """The share of a row's cells that are of their column's kind; None if it has none to judge by."""
        kinds = [(kind(cells[j]), usual) for j, usual in self.typed.items() if j < len(cells)]
        fits = [found == usual for found, usual in kinds if found]
        return sum(fits) / len(fits) if fits else None

    def is_row(self, cells: list[str]) -> bool:
        """A word and one value in a wider table, such as "Rows, 40", is a detail of the export."""
        is_detail = _filled(cells) == 2 < self.filled and kind(cells[0]) == "word"
        return len(cells) >= self.width and self.fit(cells) == 1 and not is_detail

    def is_heading(self, cells: list[str]) -> bool:
        """Whether it has different words for numbers and times, and nothing that its column has later."""
        return self.fit(cells) == 0 and len(set(cells)) > 1 and self._later.isdisjoint(enumerate(cells))


def _header(rows: list[Row], table: _Table, has_names: bool) -> tuple[Row | None, int]:
    """The header, which is the last heading that holds no units, and the index of the first row's line."""
    if not table.typed or _numbered(rows[0][1], table.rows):
        first = next(row for row in rows if len(row[1]) == table.width)
        return (None, first[0]) if has_names and not table.typed else (first, first[0] + 1)
    filled, header = _below_title([row for row in rows if any(row[1])], table), None
    for i, cells in takewhile(lambda row: not table.is_row(row[1]), filled):
        if header is None or _is_remark(header[1], cells, table):
            header = (i, cells) if table.fit(cells) == 0 or not has_names else None
        elif table.is_heading(cells) and not _are_units(cells, header[1], table):
            header = i, cells
    if header is None or len(header[1]) < min(2, table.width) or 2 * _filled(header[1]) < table.filled:
        return None, next((i for i, cells in rows if len(cells) >= table.width and table.fit(cells) != 0), 0)
    under = (i for i, cells in rows if i > header[0] and not (table.is_heading(cells) or _is_rule(cells)))
    return header, next(under, rows[-1][0] + 1)


def _below_title(rows: list[Row], table: _Table) -> list[Row]:
    """A blank line above a header ends a title, unless most lines above it are rows."""
    for k in range(min(len(rows), 30) - 1, 0, -1):
        if rows[k][0] > rows[k - 1][0] + 1 and len(rows[k][1]) == table.width and table.fit(rows[k][1]) == 0:
            return rows[k:] if 2 * sum(table.is_row(cells) for _, cells in rows[:k]) <= k else rows
    return rows


def _is_remark(cells: list[str], below: list[str], table: _Table) -> bool:
    return _filled(cells) == 1 < _filled(below) or (cells[0].startswith("#") and table.fit(below) == 0)


def _are_units(cells: list[str], above: list[str], table: _Table) -> bool:
    """Whether a heading says less than a whole header above it, or is mostly short signs."""
    # The name of pandas' index is blank.
    if _filled(above) + (not above[0]) != table.width or not set(map(kind, above)) <= {"", "word"}:
        return False
    is_timed = any(table.typed.get(j) == "time" and _TIME.search(name) for j, name in enumerate(above))
    signs = sum(bool(_UNIT.fullmatch(cell)) for cell in cells)
    return is_timed or _filled(cells) < _filled(above) or 2 * signs > sum(map(bool, cells))


def _is_rule(cells: list[str]) -> bool:
    """Whether a line has only dashes, or units in brackets."""
    return any(cells) and all(re.fullmatch(r"-*|[\[(]\D.*", cell) for cell in cells)


def _filled(cells: list[str]) -> int:
    return len(set(cells) - {""})


def _numbered(cells: list[str], later: list[list[str]]) -> bool:
    """Whether a first row is the header 0, 1, 2, ... that pandas writes for unnamed columns."""
    cells = cells[1:] if cells[:1] == [""] else cells
    counting = cells == [str(i) for i in range(len(cells))]
    return counting and len(cells) > 1 and all("." in "".join(row) for row in later)


def _names(header: list[str], body: list[list[str]], source: Source) -> list[str]:
    used = [max((j + 1 for j, cell in enumerate(cells) if cell), default=0) for cells in [header, *body]]
    if given := list(source.spelling.names):
        widths = Counter(map(len, body or [header])).most_common(1)[0][0]
        if not min(used[1:] or used) <= len(given) <= widths:
            raise InputError(f"--names gives {len(given)} names, but {source.name} has {widths} columns")
        return names.header(given, source.name)
    if header:
        return names.header(header[: used[0]], source.name)
    width = min(max(used), Counter(map(len, body)).most_common(1)[0][0])
    source.notes.warn(
        "no header",
        f"{source.name} seems to have no header: its columns are called x1 to x{width}. "
        "Name them with --names, or give --skip-lines 0 if the first line is the header",
    )
    return names.header([f"x{j + 1}" for j in range(width)], source.name)
