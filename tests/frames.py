"""For the tests of the readers."""

import io
import zipfile

import pandas as pd
import pyarrow as pa
import xlsxwriter


def read_all(stream):
    return pd.concat(stream, ignore_index=True)


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def workbook(corner=(0, 0), edit=None, **sheets):
    """Each sheet is a frame or a list of rows, which begin at `corner`. `edit` is given each sheet."""
    options = {"in_memory": True, "default_date_format": "dd/mm/yy hh:mm"}
    with xlsxwriter.Workbook(file := io.BytesIO(), options) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            rows = [list(rows), *rows.itertuples(index=False)] if isinstance(rows, pd.DataFrame) else rows
            for i, row in enumerate(rows):
                sheet.write_row(corner[0] + i, corner[1], row)
            if edit:
                edit(sheet)
    return file.getvalue()
