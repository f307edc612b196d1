"""Bytes to text, a piece at a time.

Python's codecs do the decoding. Two rules are ours: UTF-16 without a byte-order mark, and Windows-1252 for
stray bytes anywhere among UTF-8. A detecting library settles on one encoding from a sample, which a pipe
cannot wait for, and takes short Western text for other code pages.
"""

import codecs
import io
import json
import re

STRAY = re.compile("[\udc80-\udcff]")  # How a byte that is not UTF-8 comes out of the `decoder`.
WINDOWS = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(128, 256)}


def wide_encoding(start: bytes) -> str | None:
    """UTF-16 or UTF-32, known by a byte-order mark or by every other byte being zero."""
    if (marked := json.detect_encoding(start)) in ("utf-16", "utf-32"):
        return marked
    even, odd = start[:200:2], start[1:200:2]
    if odd.count(0) > len(odd) / 2:
        return "utf-16-le"
    return "utf-16-be" if even.count(0) > len(even) / 2 else None


def decoder(encoding: str | None) -> io.IncrementalNewlineDecoder:
    errors = "strict" if encoding else "surrogateescape"
    return io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding or "utf-8")(errors), True)
