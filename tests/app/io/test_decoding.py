"""Text comes out as it was written, also where a guess from a sample goes wrong."""

import pytest

from bayes_rrnade import InputError
from bayes_rrnade.app.io.notes import Notes
from bayes_rrnade.app.io.options import Spelling
from bayes_rrnade.app.io.source import Source

PLAIN = "v,site\n" + "1.5,a\n" * 40
WESTERN = "µg/m³,site\n5.522,Århus €\n"


@pytest.fixture
def decoded(tmp_path, tiny_blocks):
    def decode(content, encoding=None):
        (path := tmp_path / "rows.csv").write_bytes(content)
        source = Source(str(path), Spelling(encoding=encoding), Notes())
        return "".join(text for _, text in source.lines()), source.notes.warnings

    return decode


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("text", [WESTERN, "时间," + PLAIN, "x1\n45%\n45%\n"])
def test_unicode_needs_no_mark(decoded, text, encoding):
    assert decoded(text.encode(encoding)) == (text, [])


@pytest.mark.parametrize("before", ["", PLAIN, WESTERN], ids=["short", "late", "after utf-8"])
def test_windows_bytes_may_come_anywhere(decoded, before):
    text, (warning,) = decoded(before.encode() + WESTERN.encode("cp1252"))
    assert text == before + WESTERN
    assert f"line {len(before.splitlines()) + 1} is not UTF-8" in warning


def test_a_few_zero_bytes_do_not_make_utf_16(decoded):
    assert decoded(b"\0" * 4 + PLAIN.encode()) == (PLAIN, [])


def test_a_named_encoding_has_no_fallback(decoded):
    assert decoded("Время\n".encode("cp1251"), "cp1251") == ("Время\n", [])
    with pytest.raises(InputError, match="cannot be decoded"):
        decoded(WESTERN.encode("cp1252"), "utf-8")
