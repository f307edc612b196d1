"""One sheet of a workbook: xlsx, xlsb, xls or ods. Its header is found as that of a CSV file is."""

import zipfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import python_calamine as calamine

from ...errors import InputError
from . import names, typed
from .block import Block
from .delimited import without_totals
from .dialect import PROBE_LINES, Heading, find_heading, kind
from .notes import listed, quoted
from .options import BLOCK_CELLS, MAX_WORKBOOK
from .packing import ZIP
from .source import Source

MARKS = *ZIP, b"\xd0\xcf\x11\xe0"
_FEWEST_ROWS = 3  # With figures, in a sheet that is more than notes.
_MOST_FOOTER = 20  # Rows of totals and notes under a table.
_DRIFT = 5_000  # Microseconds by which times that were filled down a column may miss the whole second.

Row = tuple[int, list[Any]]  # A row's index in the sheet, and its values.


def read_workbook(source: Source, file: Any) -> Iterator[Block]:
    source.unit = "row"
    _check_size(source, file)
    try:
        with calamine.CalamineWorkbook.from_filelike(file) as book:
            sheet = _chosen(book, source)
    except calamine.PasswordError:
        raise InputError(f"{source.name} is locked with a password; save it without one") from None
    except InputError:
        raise
    except BaseException as error:
        # A panic of the library's Rust code is no `Exception`, and has no class that can be imported.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        advice = ". Delete stray cells far from the table" if "limit" in str(error) else ""
        raise InputError(f"{source.name} cannot be read as a workbook: {error}{advice}") from None
    if sheet is not None and sheet.start is not None:
        yield from without_totals(_blocks(source, sheet))


def _check_size(source: Source, file: Any) -> None:
    """The library holds a whole sheet in memory, and does not verify checksums."""
    size, archive = file.seek(0, 2), None
    file.seek(0)
    if file.read(4) in ZIP:
        archive = zipfile.ZipFile(file)
        size = sum(part.file_size for part in archive.infolist())
    if size > MAX_WORKBOOK:
        raise InputError(
            f"{source.name} unpacks to {size:,} bytes; the limit for a workbook is {MAX_WORKBOOK:,}. "
            "Save the sheet as CSV"
        )
    try:
        if archive and archive.testzip():
            raise zipfile.BadZipFile
    except (RuntimeError, ValueError, OSError):
        raise zipfile.BadZipFile from None
    file.seek(0)


def _chosen(book: calamine.CalamineWorkbook, source: Source) -> calamine.CalamineSheet | None:
    """The sheet that was asked for, or else the only one that shows a table."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
    titles, wanted = [sheet.name for sheet in sheets], source.spelling.sheet
    if wanted and (title := names.find(wanted, titles)):
        return _sheet(book, title)
    if wanted:
        raise InputError(f"{source.name} has no sheet {quoted(wanted)}. It has {listed(titles, 30)}")
    shown = [sheet.name for sheet in sheets if sheet.visible == calamine.SheetVisibleEnum.Visible]
    filled: list[str] = []
    tables: list[calamine.CalamineSheet] = []
    for sheet in (_sheet(book, title) for title in shown):
        if sheet.start is not None:
            filled.append(sheet.name)
            tables += [sheet] if _has_figures(sheet) else []
        if len(tables) > 1:
            break
    if len(filled) < 2:
        return tables[0] if tables else _sheet(book, filled[0]) if filled else None
    option = source.spelling.sheet_option
    if len(tables) != 1:
        raise InputError(f"{source.name} has the sheets {listed(shown, 30)}: choose one with {option}")
    message = f"{source.name}: the sheet {quoted(tables[0].name)} is read, since the others look like notes"
    source.notes.warn(("sheet", source.path), f"{message}. To choose, give {option}")
    return tables[0]


def _sheet(book: calamine.CalamineWorkbook, title: str) -> calamine.CalamineSheet:
    try:
        return book.get_sheet_by_name(title, load_merged_cells=True)
    except calamine.MergedCellsNotSupported:  # In ods.
        return book.get_sheet_by_name(title, load_merged_cells=False)


def _has_figures(sheet: calamine.CalamineSheet) -> bool:
    """Whether several of the first rows have numbers or times."""
    kinds = (map(kind, _words(row)) for _, row in islice(_rows(sheet), PROBE_LINES))
    with_figures = (row for row in kinds if any(found in ("number", "time") for found in row))
    return len(list(islice(with_figures, _FEWEST_ROWS))) == _FEWEST_ROWS


def _rows(sheet: calamine.CalamineSheet) -> Iterator[Row]:
    """Those that are not blank. Cells that are merged down a column all have its value."""
    left = sheet.start[1] if sheet.start else 0
    ends: dict[int, dict[int, int]] = {}  # By the first row and the column, the last row.
    with suppress(calamine.MergedCellsNotSupported):
        for (top, column), (bottom, _) in sheet.merged_cell_ranges:
            if bottom > top and 0 <= column - left < sheet.width:
                ends.setdefault(top, {})[column - left] = bottom
    merged: dict[int, tuple[int, Any]] = {}
    for i, row in enumerate(sheet.iter_rows()):
        merged = {j: held for j, held in merged.items() if held[0] >= i}
        merged |= {j: (bottom, row[j]) for j, bottom in ends.get(i, {}).items()}
        if row.count("") < len(row) and any(str(value).strip() for value in row):
            for j, (_, value) in merged.items():
                row[j] = value
            yield i, row


def _blocks(source: Source, sheet: calamine.CalamineSheet) -> Iterator[Block]:
    names.check_width(sheet.width, source.name)
    rows = (row for row in _rows(sheet) if row[0] >= (source.spelling.skip_lines or 0))
    if not (first := list(islice(rows, PROBE_LINES))):
        return
    heading = find_heading([(i, _words(row)) for i, row in first], source)
    under = ((i, row) for i, row in chain(first, rows) if i >= heading.start and _is_row(row, heading))
    body = _without_footer(under, source)
    width, last = len(heading.names), sheet.end[0] if sheet.end else 0
    while part := list(islice(body, max(64, BLOCK_CELLS // sheet.width))):
        if beyond := next((i for i, row in part if any(_words(row[width:]))), None):
            message = f"{source.at(beyond + 1)} has cells to the right of the header. Such cells are left out"
            source.notes.warn(("beyond", source.path), message)
        columns = zip(*(row[:width] for _, row in part), strict=True)
        cells = {name: _column(values) for name, values in zip(heading.names, columns, strict=False)}
        source.position = source.size * (part[-1][0] + 1) // (last + 1)
        yield Block(source, cells, np.array([i + 1 for i, _ in part]))


def _without_footer(rows: Iterator[Row], source: Source) -> Iterator[Row]:
    """Leave out last rows that are a lone remark, or have no time where all other rows begin with one."""
    if (first := next(rows, None)) is None:
        return
    yield first
    usual = list(map(kind, _words(first[1])))
    lead = next((j for j, found in enumerate(usual) if found), 0)
    is_timed = usual[lead] == "time"

    def is_footer(row: list[Any]) -> bool:
        if is_timed:
            return not isinstance(row[lead], date) and kind(_text(row[lead]).strip()) in ("", "word")
        if not 1 == len(row) - row.count("") < len(usual) - usual.count(""):
            return False
        return any(kind(word) == "word" != above for word, above in zip(_words(row), usual, strict=True))

    held: list[Row] = []
    for row in rows:
        held.append(row)
        if len(held) > _MOST_FOOTER or not is_footer(row[1]):
            is_timed = is_timed and all(kind(_words(own)[lead]) for _, own in held[:-1])
            yield from held
            if len(held) > _MOST_FOOTER:
                yield from rows
            held = []
    if held:
        message = f"{source.at(held[0][0] + 1)} is left out as totals or a note ({len(held)} in all)"
        source.notes.warn(("totals", source.path), message)


def _is_row(row: list[Any], heading: Heading) -> bool:
    own = row[: len(heading.names)]
    if own.count("") == len(own):
        return False
    return not (isinstance(own[0], str) and heading.is_no_row(_words(own)))


def _words(row: list[Any]) -> list[str]:
    return [_text(value).strip() for value in row]


def _column(values: tuple[Any, ...]) -> pa.Array:
    if datetime in set(map(type, values)):  # The library gives midnight as a date.
        values = tuple(datetime.combine(v, time()) if type(v) is date else v for v in values)
        stamps = [value for value in values if type(value) is datetime]
        if all(not _DRIFT < stamp.microsecond < 10**6 - _DRIFT for stamp in stamps):
            values = tuple(_whole_second(v) if type(v) is datetime else v for v in values)
    return typed.of_values(list(map(_text, values)))


def _whole_second(stamp: datetime) -> datetime:
    later = stamp.microsecond > _DRIFT and stamp.year < datetime.max.year
    return stamp.replace(microsecond=0) + timedelta(seconds=later)


def _text(value: Any) -> str:
    """Numbers with all their digits, and times in ISO 8601."""
    if type(value) is float:
        return typed.Number(repr(value).removesuffix(".0"))
    if type(value) is timedelta:
        hours, rest = divmod(abs(value), timedelta(hours=1))
        return f"{'-' * (value.days < 0)}{hours:02}{str(rest)[1:]}"
    return str(value)
