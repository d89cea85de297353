"""Find the data files in a directory, and infer their sheet columns from their names."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from dynacomp.io.movies.paths import TIFF_SUFFIXES, UNSUPPORTED_VENDORS
from dynacomp.io.readers.registry import TRACE_SUFFIXES, list_source_files

_MAX_MOVIES_PER_DIRECTORY = 200  # More TIFF files than this are the frames of one video.
_STUDY_SUBDIRECTORIES = {"config", "profiles", "resources", "results", "slurm", "measured"}
# Sheet column to a pattern for one word of the file name. The first match decides.
COLUMN_PATTERNS = {
    "behaviour": "behaviou?r|ethogram|states?|labels?|velocity|bouts|hypno(gram)?|stages|scoring",
    "events": "events?|stimuli|epochs",
    "centerlines": "cent(er|re)lines?|wcon|skeletons?|featuresn",
    "stage": "stage",
    "red": "red|(tag)?rfp|mcherry",
}
TRACES_PATTERN = r"green|gcamp\d*[a-z]?|neural|neurons?|traces?|activity"
# Words for the kind of trace, which the names of a recording's other files usually lack.
SIGNAL_PATTERN = "data|raw|ratio|dff|zscored?|calcium|fluorescence|spikes|counts|eeg|lfp"


def find_data_files(data_directory: Path, study_directory: Path) -> Iterator[Path]:
    """Yield the data files, and the directories that each hold one recording.

    The files that a reader opens inside such a directory are not yielded separately.
    """
    from dynacomp.io.movies.tiff_directory import is_volume_directory

    visited = set()
    for parent, subdirectories, file_names in os.walk(data_directory, followlinks=True):
        directory = Path(parent)
        if directory.resolve() in visited or "pyvenv.cfg" in file_names:
            subdirectories.clear()
            continue
        visited.add(directory.resolve())
        excluded = {*_STUDY_SUBDIRECTORIES} if directory == study_directory else set()
        if (input_files := list_source_files(directory)) != [directory]:
            yield directory
            excluded |= {
                file.relative_to(directory).parts[0]
                for file in input_files
                if file.is_relative_to(directory)
            }
            file_names = [name for name in file_names if infer_column(Path(name))]
        elif is_volume_directory(directory):
            yield directory
            file_names = [name for name in file_names if not name.lower().endswith(TIFF_SUFFIXES)]
        subdirectories[:] = sorted(
            name for name in subdirectories if not name.startswith(".") and name not in excluded
        )
        suffixes = {*TRACE_SUFFIXES, ".wcon"}
        tiff_count = sum(name.lower().endswith(TIFF_SUFFIXES) for name in file_names)
        if tiff_count <= _MAX_MOVIES_PER_DIRECTORY:
            suffixes |= {*TIFF_SUFFIXES, *UNSUPPORTED_VENDORS}
        for name in sorted(file_names):
            if not name.startswith((".", "~")) and Path(name).suffix.lower() in suffixes:
                yield directory / name


def has_word(pattern: str, name: Path | str) -> bool:
    """Return whether `pattern` matches a whole word of `name`, after case folding."""
    return any(re.fullmatch(pattern, word) for word in _split_words(name))


def infer_column(file: Path) -> str:
    """Return the sheet column that the name of `file` suggests, or "" for traces."""
    patterns = COLUMN_PATTERNS.items()
    return next((column for column, pattern in patterns if has_word(pattern, file.name)), "")


def extract_identity_words(file: Path) -> tuple[str, ...]:
    """Return the words in the stem of `file` that identify its recording, not its column."""
    column_pattern = "|".join([*COLUMN_PATTERNS.values(), TRACES_PATTERN])
    return tuple(word for word in _split_words(file.stem) if not re.fullmatch(column_pattern, word))


def _split_words(name: Path | str) -> list[str]:
    return re.findall(r"[^\W_]+", str(name).casefold())
