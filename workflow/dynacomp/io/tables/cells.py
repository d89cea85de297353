"""The text of table cells: encoding, numbers, missing values and normalized names."""

import re
from pathlib import Path
from unicodedata import normalize

import chardet

from dynacomp.errors import InputError

MISSING_TOKENS = frozenset(
    {"", "-", "--", "na", "n/a", "nan", "-nan", "none", "null", "<na>", "missing", "#n/a"}
    | {"#div/0!", "#num!", "#value!", "#ref!", "#name?", "#nv"}
)
NUMBER_PATTERN = re.compile(
    r"[+\-\N{MINUS SIGN}]?((\d[\d.,]*|[.,]\d+)(e[+-]?\d+)?|inf)", re.IGNORECASE
)
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_SAMPLE_BYTES = 2**18


def detect_encoding(path: Path) -> str:
    """Detect UTF-8, UTF-16 or Windows-1252 from the first 256 KiB of the file at `path`."""
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES).removesuffix(b"\n")
    result = chardet.detect(sample, max_bytes=2 * _SAMPLE_BYTES, include_encodings=_ENCODINGS)
    if (encoding := result["encoding"]) is None:
        raise InputError("is neither text (UTF-8) nor in a format that can be read")
    return "utf-8" if encoding == "ascii" else encoding  # ASCII is a subset of UTF-8.


def normalize_key(name: str) -> str:
    """Convert `name` to lower case with underscores for punctuation: `Time (s)` is `time_s`."""
    return re.sub(r"[\W_]+", "_", normalize("NFKC", name).casefold()).strip("_")
