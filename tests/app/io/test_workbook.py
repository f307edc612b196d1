"""Workbooks as people lay them out."""

import io
import zipfile
from datetime import datetime, time, timedelta

import pandas as pd
import pytest

from bayes_rrnade import InputError
from tests.frames import read_all, workbook

pytestmark = pytest.mark.filterwarnings("error::DeprecationWarning")
HEADER = ["when", "load", "heat"]
ROWS = [[datetime(2024, 2, 1) + timedelta(hours=7 * i), 0.1 * i**2, 20 - i % 7 / 3] for i in range(30)]
TRUTH = pd.DataFrame(ROWS, columns=HEADER)
LAYOUTS = {
    "title": workbook(rows=[["Plant 7, February"], [], HEADER, *ROWS]),
    "title and details": workbook(rows=[["Plant"], ["Saved", ROWS[0][0]], ["Rows", 30], HEADER, *ROWS]),
    "merged title": workbook((1, 0), lambda sheet: sheet.merge_range("A1:C1", "Plant"), rows=TRUTH),
    "empty rows and columns": workbook((4, 2), rows=TRUTH),
    "title beside the margin": workbook((2, 1), lambda sheet: sheet.write("A1", "Plant"), rows=TRUTH),
    "a date above the times": workbook(
        rows=[["Plant"], ["Saved", ROWS[0][0]], [], *(["", *row] for row in [HEADER, *ROWS])]
    ),
    "a number above numbers": workbook(rows=[["Rows", 30], ["Hall", 2], HEADER, *ROWS]),
    "footnotes": workbook(rows=[HEADER, *ROWS, ["Summe", 855.5, 570], [], ["Source: Ann"], ["", "Draft"]]),
    "totals without a label": workbook(rows=[HEADER, *ROWS, ["", 855.5, 570]]),
    "units": workbook(rows=[HEADER, ["", "kW", "°C"], *ROWS]),
    "gaps and totals": workbook(rows=[HEADER, *ROWS[:9], [], HEADER, *ROWS[9:], [], ["Total", 855.5, 570]]),
    "a remark at the side": workbook(edit=lambda sheet: sheet.write("F9", "checked"), rows=TRUTH),
    "sheets of notes": workbook(about=[["Ask Ann"], ["Version", 2]], rows=TRUTH, more=[["Thanks"]]),
    "empty sheets": workbook(first=[], rows=TRUTH, last=[]),
    "a hidden sheet": workbook(
        edit=lambda sheet: sheet.name == "old" and sheet.hide(), rows=TRUTH, old=[[1]]
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_table(opened, layout):
    pd.testing.assert_frame_equal(read_all(opened(LAYOUTS[layout])), TRUTH, check_dtype=False, rtol=1e-15)


def test_an_open_document_spreadsheet_gives_the_table(opened):
    def row(cells):
        return f"<table:table-row>{''.join(cells)}</table:table-row>"

    text = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    number = '<table:table-cell office:value-type="float" office:value="{}"/>'
    rows = row(map(text.format, HEADER[1:])) + "".join(row(map(number.format, cells[1:])) for cells in ROWS)
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="Plant">{rows}</table:table>')
    pd.testing.assert_frame_equal(read_all(opened(content.getvalue())), TRUTH[HEADER[1:]], check_dtype=False)


def test_a_sheet_is_chosen_by_name(opened):
    content = workbook(Old=TRUTH[:5], **{"Hall 2": TRUTH})
    assert read_all(opened(content, sheet="hall_2"))["when"].tolist() == TRUTH["when"].tolist()
    with pytest.raises(InputError, match="'Old', 'Hall 2': choose one with --sheet"):
        opened(content)
    with pytest.raises(InputError, match=r"no sheet 'Hall 3'\. It has 'Old', 'Hall 2'"):
        opened(content, sheet="Hall 3")


def test_cells_are_their_values_whatever_they_show(opened):
    def edit(sheet):
        sheet.merge_range("C2:C3", "north")
        sheet.write_formula("D2", "=1/8", value=0.125)
        sheet.write_formula("D3", "=1/0", value="#DIV/0!")

    day = datetime(2024, 2, 1)
    content = workbook(edit=edit, rows=[["day", "clock", "site", "x"], [day, time(6, 30)], [day, time(18)]])
    frame = read_all(opened(content, dates="mdy")).fillna({"x": -9})
    times = [datetime(2024, 2, 1, 6, 30), datetime(2024, 2, 1, 18)]
    assert frame.to_dict("list") == {"day": times, "site": ["north"] * 2, "x": [0.125, -9]}


def test_a_message_names_the_sheets_own_row(opened):
    found = opened(workbook((3, 1), rows=[HEADER, *ROWS, [ROWS[-1][0], "off", 1.5]]))
    read_all(found)
    assert [w for w in found.notes.warnings if "row 35, column 'load': 'off'" in w]


def test_a_footer_is_told_from_rows_with_gaps(opened):
    found = opened(workbook(rows=[HEADER[1:], *(row[1:] for row in ROWS), [1.5], [], ["Source: Ann"]]))
    assert len(read_all(found)) == 31
    assert [w for w in found.notes.warnings if "row 34 is left out" in w]
    untimed = ["", 1.5, 2.5]
    assert len(read_all(opened(workbook(rows=[HEADER, *ROWS[:9], untimed, *ROWS[9:], untimed])))) == 32
    assert len(read_all(opened(workbook(rows=[HEADER, *ROWS, *[untimed] * 25])))) == 55


def test_limits(opened, monkeypatch):
    with pytest.raises(InputError, match="Delete stray cells"):
        opened(workbook(edit=lambda sheet: sheet.write("XFD1048576", 1), rows=TRUTH))
    monkeypatch.setattr("bayes_rrnade.app.io.workbook.MAX_WORKBOOK", len(LAYOUTS["title"]))
    with pytest.raises(InputError, match="the limit for a workbook"):
        opened(LAYOUTS["title"])
