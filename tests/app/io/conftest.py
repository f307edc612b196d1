import pytest

from bayes_rrnade.app.io import source, stream
from bayes_rrnade.app.io.options import Choices, Spelling
from bayes_rrnade.app.io.stream import Stream


@pytest.fixture
def opened(tmp_path):
    def open_(*contents, choices=None, rows=None, **spelling):
        paths = [tmp_path / f"part{i}.csv" for i in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Stream(paths, Choices(**choices or {}), Spelling(**spelling), rows=rows)

    return open_


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Decide on 20 rows, and read a few lines at a time, so that "later in the file" comes soon."""
    monkeypatch.setattr(source, "READ_BYTES", 64)
    monkeypatch.setattr(stream, "SAMPLE_ROWS", 20)
    monkeypatch.setattr("bayes_rrnade.app.io.delimited.PROBE_LINES", 8)
