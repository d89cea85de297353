"""Reader of the words in plain text files."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from dynacomp.errors import InputError
from dynacomp.io.file_type import detect_file_type, translate_io_errors
from dynacomp.io.limits import check_parsed_bytes
from dynacomp.io.tables.cells import detect_encoding

_WORD_PATTERN = re.compile(r"[^\W\d_]+")
_GUTENBERG_START = re.compile(r"^\*\*\* ?START OF.*", re.MULTILINE)
_GUTENBERG_END = re.compile(r"^(End of (the )?Project Gutenberg|\*\*\* ?END OF)", re.MULTILINE)


def read_words(
    text_paths: Sequence[Path], word_length: int, word_list_path: Path | None = None
) -> list[str]:
    """Return the words of `word_length` letters in `text_paths`, in order and in lower case.

    Project Gutenberg's header and licence are skipped. With `word_list_path`, only words that it
    lists in lower case are kept, which excludes proper nouns.
    """
    words = []
    for path in text_paths:
        body = _GUTENBERG_START.split(_read_plain_text(path), maxsplit=1)[-1]
        body = _GUTENBERG_END.split(body, maxsplit=1)[0]
        words += [word for word in _WORD_PATTERN.findall(body.lower()) if len(word) == word_length]
    if word_list_path is None:
        return words
    vocabulary = set(re.split(r'[\s,;"]+', _read_plain_text(word_list_path)))
    if vocabulary.isdisjoint(words):
        raise InputError(
            f"{word_list_path}: has none of the texts' {word_length}-letter words in lower case; "
            "set `word_list` to a lower-case list in the texts' language, or remove it"
        )
    return [word for word in words if word in vocabulary]


def _read_plain_text(path: Path) -> str:
    with translate_io_errors(path):
        if detect_file_type(path) != "text":
            raise InputError("is not plain text; export it as a .txt file")
        check_parsed_bytes(path.stat().st_size, "text")
        return unicodedata.normalize("NFC", path.read_text(detect_encoding(path), errors="replace"))
