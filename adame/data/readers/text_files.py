"""Turns a file, which may be gzipped, into lines of text without ever holding much of it."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, filterfalse
from pathlib import Path

import chardet

from adame.data.limits import MAX_LINE_CHARS, check_expansion
from adame.errors import InputError

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# A table has too few words to tell apart the code pages of one script, so each has only one here.
_LEGACY = ("cp1252", "cp1251", "cp1253", "cp932", "gb18030", "cp949")
_BLOCK_CHARS = 1 << 18


def read_blocks(path: Path, encoding: str) -> Iterator[str]:
    """The file's text in pieces, each of which ends where a line does."""
    try:
        with path.open("rb") as raw:
            binary = gzip.GzipFile(fileobj=raw) if path.suffix.lower() == ".gz" else raw
            text, line = io.TextIOWrapper(binary, encoding, newline=""), 1
            while block := text.read(_BLOCK_CHARS):
                line += block.count("\n")
                if len(rest := text.readline(MAX_LINE_CHARS)) == MAX_LINE_CHARS:
                    raise InputError(
                        f"{path}, line {line} is over the limit of {MAX_LINE_CHARS:,} characters. "
                        "Give a table with a line for each row."
                    )
                if binary is not raw:
                    check_expansion(path, raw.tell(), binary.tell())
                line += rest.count("\n")
                yield block + rest
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file ({error}). Copy it again.") from error
    except LookupError:
        raise InputError(f"data.encoding: {encoding!r} is no encoding. Try cp1251.") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not text in {encoding}. Save it as UTF-8, or set data.encoding."
        ) from None


def lines_of(blocks: Iterable[str]) -> Iterator[str]:
    """Each line keeps its ending, as `csv` needs."""
    return chain.from_iterable(io.StringIO(block, newline="") for block in blocks)


def detect_encoding(path: Path) -> str:
    """What chardet makes of the first block that is not ASCII, however late that comes."""
    blocks = read_blocks(path, "latin-1")  # which gives one character for each byte
    start = next(blocks, "")
    sample = next(filterfalse(str.isascii, chain([start], blocks)), start).encode("latin-1")
    found = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=_UNICODE + _LEGACY)
    return found["encoding"] or "utf-8"


def is_unicode(encoding: str) -> bool:
    return codecs.lookup(encoding).name in _UNICODE
