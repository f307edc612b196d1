"""Text comes out as it was written, also where a guess from a sample goes wrong."""

import random

import pytest

from bayes_rrnade import InputError
from bayes_rrnade.app.io.notes import Notes
from bayes_rrnade.app.io.options import Spelling
from bayes_rrnade.app.io.source import Source
from tests.frames import read_all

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


def test_the_encoding_of_any_short_table_is_found(tmp_path):
    words = ["Zürich", "°C", "µg/m³", "5 €", "é", "a", "12.5", "½", "“x”", "ÄÖÜ", "£3", "Лева", "时间"]
    rng, path = random.Random(0), tmp_path / "rows.csv"
    for _ in range(100):
        own = rng.sample(words, rng.randint(1, 3))
        text = "".join(f"{rng.randrange(999)},{rng.choice(own)}\n" for _ in range(rng.choice([1, 3, 60])))
        for encoding in ("utf-8", "utf-16", "utf-16-le", "cp1252"):
            path.write_bytes(content := text.encode(encoding, "replace"))
            assert list(Source(str(path), Spelling(), Notes()).lines())[0] == (1, content.decode(encoding))


def test_windows_1252_is_warned_of(decoded):
    text, (warning,) = decoded(WESTERN.encode("cp1252"))
    assert text == WESTERN and "--encoding" in warning


@pytest.mark.parametrize("before", [PLAIN, WESTERN], ids=["late", "after utf-8"])
def test_a_line_in_another_encoding_is_named(decoded, before):
    with pytest.raises(
        InputError, match=f"line {len(before.splitlines()) + 1} cannot be decoded.*--encoding"
    ):
        decoded(before.encode() + WESTERN.encode("cp1252"))


def test_a_garbled_line_can_be_skipped(opened):
    found = opened("µ,b\n1.5,2\n".encode() + b"\xfe7,3\n2.5,4\n", skip_bad_lines=True)
    assert (read_all(found)["µ"].tolist(), found.notes.bad_lines) == ([1.5, 2.5], 1)


def test_a_few_zero_bytes_do_not_make_utf_16(decoded):
    assert decoded(b"\0" * 4 + PLAIN.encode()) == (PLAIN, [])


def test_a_named_encoding_has_no_fallback(decoded):
    assert decoded("Время\n".encode("cp1251"), "cp1251") == ("Время\n", [])
    with pytest.raises(InputError, match="cannot be decoded"):
        decoded(WESTERN.encode("cp1252"), "utf-8")
