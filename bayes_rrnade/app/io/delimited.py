"""CSV and TSV. Arrow parses runs of regular lines; the `csv` module takes the others row by row."""

import csv
import re
import time
from collections.abc import Generator, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...errors import InputError
from .block import Block, as_text, from_rows, mask
from .dialect import PROBE_LINES, Dialect, find_dialect, shows_a_row
from .options import MAX_LINE
from .source import Runs, Source

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_COMMENTS = re.compile(r"(?:(?:#.*)?\n){0,10000}")
_OPEN_QUOTE = "opens a quote that is never closed"


def read_delimited(source: Source, runs: Runs) -> Iterator[Block]:
    probe = usual = PROBE_LINES + (source.spelling.skip_lines or 0)
    text, began = "", None
    for _, more in runs:
        text += more
        probe = usual + _COMMENTS.match(text)[0].count("\n")  # type: ignore[index]
        if text.count("\n") >= probe or (len(text) > MAX_LINE and text.count("\n") > 2):
            break
        if source.live and shows_a_row(text.split("\n"), source):
            began = began or time.monotonic()
            if not more or time.monotonic() - began > 0.3:
                break
        if source.live:
            yield Block(source)
    if 2 < source.unfinished <= probe:
        probe = int(source.unfinished) - 1
    dialect = find_dialect(_joined(text.split("\n", probe)[:probe]), source)
    if dialect is None:
        return
    start = dialect.heading.start
    body = "".join(text.split("\n", start)[start:])
    blocks = read_rows(source, dialect, chain([(start + 1, body)], runs))
    yield from blocks if source.live else without_totals(blocks)


def _joined(lines: list[str]) -> list[str]:
    """The lines, with each quoted line break mended: the row moves to its first line, and blanks follow."""
    lines = list(lines)
    for i, line in enumerate(lines):
        if line.count('"') % 2 and re.search(r'(^|[,;\t|]) ?"([^"]|"")*$', line):
            end = next((j for j in range(i + 1, len(lines)) if lines[j].count('"') % 2), i)
            lines[i : end + 1] = [" ".join(lines[i : end + 1]), *[""] * (end - i)]
    return lines


def read_rows(source: Source, dialect: Dialect, runs: Runs) -> Iterator[Block]:
    """The lines under a heading."""
    line, rest = 0, ""  # a row whose quote is still open
    for first, text in runs:
        if not text or (not rest and text.isspace()):
            yield from_rows(source, dialect.heading.names, [], [])
        elif not rest and (block := _regular(source, dialect, first, text)):
            yield block
        else:
            line, rest = yield from _row_by_row(source, dialect, line if rest else first, rest + text)
        if len(rest) > MAX_LINE:
            break
    if rest and source.growing and not source.live and len(rest) <= MAX_LINE:
        source.unfinished = line
    elif rest:
        raise InputError(f"{source.at(line)} {_OPEN_QUOTE}")


def _regular(source: Source, dialect: Dialect, first: int, text: str) -> Block | None:
    """The block for `text` if each of its lines is one row of the right width, else None."""
    separator, width = dialect.separator, len(dialect.heading.names)
    start, last = text[: text.find("\n")], text[text.rfind("\n", 0, -1) + 1 :]
    if separator == " " or f'{separator} "' in text or last.count('"') % 2 or "```" in text:
        return None
    extra = 0 if '"' in start else max(0, start.count(separator) + 1 - width)
    labels = [str(j) for j in range(width + extra)]
    data = text.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=labels, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(labels, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    columns = [column.combine_chunks() for column in table.columns]
    if len(table) != text.count("\n") or any(c.unique().to_pylist() != [""] for c in columns[width:]):
        return None
    if any(_holds(columns[:width], cells) for cells in [[""] * width, *dialect.heading.repeats]):
        return None
    if dialect.heading.comments and mask(pc.starts_with(columns[0], "#")).any():
        return None
    return Block(
        source, dict(zip(dialect.heading.names, columns, strict=False)), first + np.arange(len(table))
    )


def _holds(columns: list[pa.Array], cells: list[str]) -> bool:
    """Whether some row consists of `cells`."""
    rows = np.arange(len(columns[0]))
    for column, cell in zip(columns, cells, strict=False):
        rows = rows[mask(pc.equal(as_text(column.take(rows)), cell))]
        if not len(rows):
            return False
    return True


def _row_by_row(
    source: Source, dialect: Dialect, first: int, text: str
) -> Generator[Block, None, tuple[int, str]]:
    """Yield the good rows of `text`, up to an error if there is one. Return the unfinished row, if any."""
    lines = [(line.strip() if dialect.separator == " " else line) + "\n" for line in text.split("\n")[:-1]]
    reader = csv.reader([*lines, ""], delimiter=dialect.separator, skipinitialspace=True)
    width = len(dialect.heading.names)
    rows, numbers, done, error = [], [], 0, None
    for cells in reader:
        if reader.line_num > len(lines):
            break
        start, done = done, reader.line_num
        if first + done > source.unfinished:
            source.unfinished = min(source.unfinished, first + start)
        trimmed = [cell.strip() for cell in cells]
        if trimmed == [""] and width == 1 and '"' in lines[start]:
            pass  # how a missing value is written in a file of one column
        elif dialect.heading.is_no_row(trimmed) or lines[start].startswith("```"):
            continue
        if done - start > 1 and not _well_quoted(lines[start:done], dialect.separator):
            error = InputError(f"{source.at(first + start)} {_OPEN_QUOTE}")
        elif len(cells) >= width and not any(trimmed[width:]):
            rows.append(cells[:width])
            numbers.append(first + start)
        elif not lines[start].startswith("#"):
            problem = f"has {len(cells)} cells where {width} are expected (--separator {dialect.separator!r})"
            error = None if first + start >= source.unfinished else source.bad_line(first + start, problem)
        if error:
            break
    yield from_rows(source, dialect.heading.names, rows, numbers)
    if error:
        raise error
    return first + done, "".join(lines[done:])


def _well_quoted(lines: list[str], separator: str) -> bool:
    try:
        list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def without_totals(blocks: Iterator[Block]) -> Iterator[Block]:
    """Leave out a last row that begins with "Total", unless other rows do too."""
    held = None
    for block in blocks:
        if held and len(block):
            yield held
            held = None
        cells = (
            (name, as_text(column[-1:])[0].as_py()) for name, column in block.cells.items() if len(block)
        )
        name, cell = next(((name, cell) for name, cell in cells if cell), ("", ""))
        if _TOTAL.fullmatch(cell) and cell not in as_text(block.cells[name][:-1]).to_pylist():
            block, held = block[:-1], block[-1:]
        yield block
    if held:
        message = f"{held.source.at(held.lines[0])} is a row of totals, and is left out"
        held.source.notes.warn(("totals", held.source.path), message)
