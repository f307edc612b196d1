"""Compressed files and zip archives, known by their first bytes and unpacked as they are read."""

import bz2
import gzip
import io
import lzma
import re
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import PurePosixPath
from typing import Any

from ...errors import InputError
from .notes import listed
from .options import MAX_UNPACKED, MAX_UNPACKED_AT_ONCE

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZIP = b"PK\x03\x04", b"PK\x05\x06"
_MOST_LAYERS = 4
_CHUNK = 2**16
_DAMAGE = EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile
_UNPACKED_AT_ONCE = zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA  # `zipfile` sets no bound on what one read gives.
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"}
_PAPERS = re.compile(
    r"(read_?me|licen[cs]e|copying|citation|changelog)(\.(txt|rst))?|thumbs\.db|desktop\.ini"
    r"|.*\.(md|pdf|docx?|rtf|html?|png|jpe?g|names|crc|md5|sha256)|.*\$folder\$",
    re.IGNORECASE,
)


class _Streams(io.RawIOBase):
    """Compressed streams, end to end. `bz2.open` and `lzma.open` stop in silence at a damaged later one."""

    def __init__(self, packed: Any, decompressor: Callable[[], Any]) -> None:
        self._packed, self._new, self._current = packed, decompressor, decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            data = b""
            if self._current.eof:
                data = self._current.unused_data
                while not (data := data.lstrip(b"\0")):  # Padding.
                    if not (data := self._packed.read1(_CHUNK)):
                        return 0
                self._current = self._new()
            elif self._current.needs_input and not (data := self._packed.read1(_CHUNK)):
                raise EOFError
            if found := self._current.decompress(data, len(buffer)):
                buffer[: len(found)] = found
                return len(found)


def _zstd() -> Any:
    """It takes the widest window, as `zstd --long=31` writes, which the default reports as damage."""
    window = zstd.DecompressionParameter.window_log_max
    return zstd.ZstdDecompressor(options={window: window.bounds()[1]})


_CODECS: dict[str, tuple[bytes, Callable[[Any], Any]]] = {
    "gzip": (rb"\x1f\x8b", lambda file: gzip.GzipFile(fileobj=file)),
    "bzip2": (rb"BZh[1-9](1AY&SY|\x17rE8P)", lambda file: _Streams(file, bz2.BZ2Decompressor)),
    "xz": (rb"\xfd7zXZ", lambda file: _Streams(file, lzma.LZMADecompressor)),
    "zstd": (rb"\(\xb5/\xfd|[P-_]\*M\x18", lambda file: _Streams(file, _zstd)),
}


def is_litter(path: str) -> bool:
    """Whether a file in an archive or a folder is hidden, a marker, or there for people to read.

    >>> [is_litter(path) for path in ("__MACOSX/._a.csv", "x/_SUCCESS", "README.txt", "_site=a/0.parquet")]
    [True, True, True, False]
    """
    *folders, name = PurePosixPath(path).parts
    hidden = any(folder[0] in "._" and "=" not in folder for folder in folders)
    return hidden or name[0] in "._" or bool(_PAPERS.fullmatch(name))


@contextmanager
def unpacked(raw: Any, name: str, live: bool) -> Iterator[Any]:
    """What `raw` holds, under any layers of packing. A workbook is a zip archive, and is left as one."""
    content, kind = raw, ""
    try:
        with ExitStack() as stack:
            for _ in range(_MOST_LAYERS):
                start = content.peek(10)[:10]
                if codec := next((n for n, (magic, _) in _CODECS.items() if re.match(magic, start)), None):
                    kind, opener = codec, _CODECS[codec][1]
                    content = opener(content)
                    content = io.BufferedReader(content) if isinstance(content, _Streams) else content
                elif start.startswith(ZIP) and not live:
                    whole = content if content is raw else stack.enter_context(on_disk(content, name))
                    kind = "zip"
                    archive = stack.enter_context(_archive(whole))
                    if _WORKBOOK_PARTS.intersection(archive.namelist()):
                        whole.seek(0)
                        content = whole
                        break
                    content = stack.enter_context(_only_table(archive, name))
                else:
                    break
            else:
                raise InputError(f"{name} is packed {_MOST_LAYERS} times over; unpack it")
            yield content
    except (*_DAMAGE, OSError) as error:
        if not kind or getattr(error, "errno", None):
            raise
        raise InputError(f"{name}: the {kind} data is cut short or damaged") from None


def _archive(file: Any) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(file)
    except (ValueError, NotImplementedError):
        raise zipfile.BadZipFile from None


def _only_table(archive: zipfile.ZipFile, name: str) -> Any:
    files = [file for file in archive.infolist() if file.filename.strip("./") and not file.is_dir()]
    tables = [file for file in files if not is_litter(file.filename)]
    # Failing any, a name that merely looks like litter will do.
    tables = tables or [file for file in files if not is_litter(file.filename.replace("_", "-"))]
    tables = tables or (files if len(files) == 1 else [])
    if len(tables) != 1:
        held = f"several files: {listed([file.filename for file in tables])}" if tables else "no table"
        raise InputError(f"{name} holds {held}. Unpack it, and name the files or the folder to read")
    if tables[0].flag_bits & 1:
        raise InputError(f"{name} is locked with a password; unpack it")
    if tables[0].compress_type in _UNPACKED_AT_ONCE and tables[0].file_size > MAX_UNPACKED_AT_ONCE:
        limit = f"the limit of {MAX_UNPACKED_AT_ONCE:,} bytes for a zip made with bzip2 or LZMA"
        raise InputError(f"{name} unpacks to more than {limit}; unpack it")
    try:
        return archive.open(tables[0])
    except NotImplementedError:
        raise InputError(f"{name} is zipped by a method that cannot be read here; unpack it") from None
    except (ValueError, OSError):
        raise zipfile.BadZipFile from None


@contextmanager
def on_disk(content: Any, name: str) -> Iterator[Any]:
    """A temporary copy of unpacked content, for the formats that are read from their end."""
    with tempfile.TemporaryFile() as copy:
        while data := content.read(16 * _CHUNK):
            if copy.tell() + len(data) > MAX_UNPACKED:
                raise InputError(
                    f"{name} unpacks to more than the limit of {MAX_UNPACKED:,} bytes; unpack it"
                )
            copy.write(data)
        copy.seek(0)
        yield copy
