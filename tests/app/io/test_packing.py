"""Limits hold for what a file unpacks to, and damage is never taken for the end."""

import bz2
import gzip
import io
import lzma
import sys
import tracemalloc
import zipfile

import pandas as pd
import pytest

from bayes_rrnade import InputError
from bayes_rrnade.app.io import packing, source
from bayes_rrnade.app.io.stream import Stream
from tests.frames import read_all, workbook, zipped, zstd

ROWS = b"a,b\n" + b"".join(b"%d.5,%d.25\n" % (i % 13, i % 7) for i in range(300))
CODECS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lambda x: lzma.compress(x, preset=0),
    "zstd": zstd,
}
PACKERS = CODECS | {"zip": lambda data: zipped({"rows.csv": data})}


@pytest.mark.parametrize("kind", PACKERS)
def test_an_endless_line_is_refused_before_it_is_unpacked(opened, monkeypatch, kind):
    monkeypatch.setattr(source, "MAX_LINE", 10_000)
    monkeypatch.setattr(source, "READ_BYTES", 5_000)
    content = PACKERS[kind](ROWS + b"7" * 10**7)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="line 302 is longer than the limit"):
            opened(content)
        assert tracemalloc.get_traced_memory()[1] < 6 * 10**6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", PACKERS)
def test_a_file_cut_short_is_refused(opened, kind):
    with pytest.raises(InputError, match=f"part0.csv: the {kind} data is cut short or damaged"):
        read_all(opened(PACKERS[kind](ROWS)[:-9]))


@pytest.mark.parametrize("kind", CODECS)
def test_a_damaged_later_stream_is_refused(opened, kind):
    with pytest.raises(InputError, match="cut short or damaged"):
        read_all(opened(CODECS[kind](ROWS) + b"junk" + CODECS[kind](ROWS)[4:]))


def test_zstd_with_a_long_window(opened):
    packer = packing.zstd.ZstdCompressor(options={packing.zstd.CompressionParameter.window_log: 28})
    assert len(read_all(opened(packer.compress(ROWS) + packer.flush()))) == 300


def test_a_table_named_like_a_marker_is_read_failing_any_other(opened):
    content = zipped({"_rows.csv": ROWS, "README.md": "Rows.", "__MACOSX/.__rows.csv": "\0"})
    assert len(read_all(opened(content))) == 300


def test_what_must_be_unpacked_whole_has_a_limit(opened, monkeypatch):
    by_bzip2 = zipped({"rows.csv": ROWS}, zipfile.ZIP_BZIP2)
    assert len(read_all(opened(by_bzip2))) == 300
    monkeypatch.setattr(packing, "MAX_UNPACKED", 500)
    monkeypatch.setattr(packing, "MAX_UNPACKED_AT_ONCE", 500)
    for content in (by_bzip2, zstd(pd.read_csv(io.BytesIO(ROWS)).to_parquet())):
        with pytest.raises(InputError, match="unpacks to more than the limit of 500 bytes"):
            opened(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({"a.csv": ROWS, "b.csv": ROWS}), "several files: 'a.csv', 'b.csv'"),
        (zipped({}), "holds no table"),
        (zstd(zstd(zstd(zstd(ROWS)))), "packed 4 times over"),
        (gzip.compress(b"a.csv".ljust(257, b"\0") + b"ustar\x0000"), "a tar archive"),
    ],
    ids=["several", "none", "layers", "tar"],
)
def test_refusals(opened, content, message):
    with pytest.raises(InputError, match=message):
        opened(content)


def test_an_archive_cannot_come_through_a_pipe(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(workbook(rows=[["a"], [1]]))))
    with pytest.raises(InputError, match="give the file's name"):
        Stream(["-"])
