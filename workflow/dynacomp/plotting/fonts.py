"""The font fallback list, and transliteration of characters that none of its fonts has."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from unicodedata import bidirectional

import matplotlib as mpl
from anyascii import anyascii
from matplotlib import font_manager

from dynacomp.io.atomic_write import write_atomically

DEFAULT_FAMILY = "DejaVu Sans"  # ships with matplotlib
_SUBSET_FAMILY = "DejaVu Sans Lean"
_SUBSET_VERSION = 2  # in the names of the cached files; raise it when their content changes
_FILE_BY_WEIGHT = {400: "DejaVuSans.ttf", 700: "DejaVuSans-Bold.ttf"}
# Latin, Greek, punctuation, the left arrow and the minus sign.
_CODE_POINTS = {*range(0x20, 0x180), *range(0x391, 0x3CA), *range(0x2013, 0x2027), 0x2190, 0x2212}
_NOTO_SCRIPTS = (
    *("CJK JP", "CJK SC", "CJK TC", "CJK KR", "JP", "SC", "TC", "KR", "Arabic", "Bengali"),
    *("Devanagari", "Ethiopic", "Gujarati", "Gurmukhi", "Kannada", "Khmer", "Malayalam"),
    *("Myanmar", "Oriya", "Sinhala", "Tamil", "Telugu", "Thai"),
)
# The default fonts for scripts that DejaVu Sans lacks: on Linux, then on Windows, then on macOS.
FALLBACK_FAMILIES = (
    *(f"Noto Sans {script}" for script in _NOTO_SCRIPTS),
    *("Source Han Sans", "WenQuanYi Zen Hei", "WenQuanYi Micro Hei", "Droid Sans Fallback"),
    *("IPAGothic", "NanumGothic", "Lohit Devanagari", "FreeSans", "FreeSerif", "Unifont"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Nirmala UI", "Leelawadee UI", "Ebrima"),
    *("Arial Unicode MS", "PingFang SC", "Hiragino Sans", "Apple SD Gothic Neo", "Kefa"),
)
_LEFT_TO_RIGHT_MARK = "\N{LEFT-TO-RIGHT MARK}"


def _is_not_weight_warning(record: logging.LogRecord) -> bool:
    return "Failed to find font weight" not in str(record.msg)


@contextmanager
def suppress_weight_warnings() -> Iterator[None]:
    """Silence matplotlib's warning for each fallback font that lacks a bold or regular face."""
    logger, log_filter = logging.getLogger(font_manager.__name__), partial(_is_not_weight_warning)
    logger.addFilter(log_filter)  # a distinct object per call, so that contexts can nest
    try:
        yield
    finally:
        logger.removeFilter(log_filter)


@cache
def get_font_families() -> list[str]:
    """Return matplotlib's `font.family`, without uninstalled families, which log warnings."""
    installed = set(font_manager.get_font_names())
    fallbacks = [family for family in FALLBACK_FAMILIES if family in installed]
    return [_register_subset_font(), DEFAULT_FAMILY, *fallbacks]


@cache
def _register_subset_font() -> str:
    """Cache DejaVu Sans's common glyphs without shaping tables or hints; return their family name.

    Matplotlib parses those tables for every PDF that embeds the whole font, which makes figures
    about 60% slower. Their ligatures also make the text hard to edit.
    """
    for weight, name in _FILE_BY_WEIGHT.items():
        path = Path(mpl.get_cachedir(), f"dynacomp-{mpl.__version__}-{_SUBSET_VERSION}-{name}")
        if not path.is_file():
            from fontTools import subset

            options = subset.Options(legacy_kern=True, glyph_names=True, name_IDs=["*"])
            options.hinting = False
            options.drop_tables += ["GSUB", "GPOS", "GDEF", "MATH", "FFTM"]
            font = subset.load_font(Path(mpl.get_data_path(), "fonts/ttf", name), options)
            subsetter = subset.Subsetter(options)
            subsetter.populate(unicodes=_CODE_POINTS)
            subsetter.subset(font)
            with write_atomically(path) as temporary_path:
                font.save(temporary_path)
        entry = font_manager.FontEntry(
            str(path), name=_SUBSET_FAMILY, weight=weight, size="scalable"
        )
        font_manager.fontManager.ttflist.append(entry)
    return _SUBSET_FAMILY


def transliterate_missing_glyphs(text: str) -> str:
    """Replace the characters of `text` that no font in the fallback list has with Latin letters.

    Direction marks isolate right-to-left text, which would swap the operands of a minus sign.
    """
    result = "".join(char if _has_glyph(char) else anyascii(char) for char in text)
    if any(bidirectional(char) in ("R", "AL") for char in result):
        return f"{_LEFT_TO_RIGHT_MARK}{result}{_LEFT_TO_RIGHT_MARK}"
    return result


@cache
def _has_glyph(char: str) -> bool:
    paths = (
        font_manager.findfont(font_manager.FontProperties(family=[family]))
        for family in get_font_families()
    )
    return char.isascii() or any(
        font_manager.get_font(path).get_char_index(ord(char)) for path in paths
    )
