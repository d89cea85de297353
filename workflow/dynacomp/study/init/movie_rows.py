"""Draft the sheet row of a movie, reading at most a few of its volumes."""

from pathlib import Path
from typing import Any

from dynacomp.core.movie_columns import MovieSource
from dynacomp.errors import AmbiguousInputError, InputError
from dynacomp.io.movies.movie import open_movie
from dynacomp.io.movies.paths import detect_image_format, resolve_movie_file
from dynacomp.study.init.file_names import COLUMN_PATTERNS, extract_identity_words, has_word

_IMAGE_COLUMN_PATTERNS = {"beads": "beads?", "neuropal": "neuropal|multicolou?r"}
_PLACEHOLDERS = {"voxel_um": (1, 1, 1), "rate_hz": 1, "red_channel": 2}


def draft_movie_row(path: Path, data_directory: Path) -> tuple[dict[str, Any], list[str]]:
    """Return the cells of the movie at `path`, and a note for each cell that the user must fill."""
    is_in_beads_directory = path.parent != data_directory and has_word(
        _IMAGE_COLUMN_PATTERNS["beads"], path.parent.name
    )
    if _infer_image_column(path) or is_in_beads_directory:
        raise InputError("is an image for `beads` or `neuropal`, and was paired with no movie")
    cells: dict[str, Any] = {"path": path} | _find_companion_files(path, data_directory)
    source = MovieSource(path=path, red=cells.get("red"))
    notes: list[str] = []
    while True:
        try:
            with open_movie(source):
                return cells, notes
        except AmbiguousInputError as error:
            if error.column in ("planes", "red") or error.column in cells:
                raise  # The file could equally be a video from the behaviour camera.
            cells[error.column] = ""
            notes.append(str(error).removeprefix(f"{path}: "))
            if error.column not in _PLACEHOLDERS:
                return cells, notes
            source = source.model_copy(update={error.column: _PLACEHOLDERS[error.column]})


def _infer_image_column(path: Path) -> str:
    """Return `beads` or `neuropal` if the name of `path` suggests that column, else ""."""
    patterns = _IMAGE_COLUMN_PATTERNS.items()
    return next((column for column, pattern in patterns if has_word(pattern, path.name)), "")


def _find_companion_files(path: Path, data_directory: Path) -> dict[str, Path]:
    """Return the unambiguous `red`, `beads` and `neuropal` files of the movie at `path`.

    Many movies may share one beads file, which may be in any ancestor up to `data_directory`.
    A NeuroPAL volume must match the movie's name, unless its directory has only this movie.
    """
    siblings = _list_images(path.parent)
    movie_words = set(extract_identity_words(path))
    companions = {}
    red_files = [
        file
        for file in siblings
        if has_word(COLUMN_PATTERNS["red"], file.name)
        and set(extract_identity_words(file)) == movie_words
    ]
    if len(red_files) == 1 and red_files != [path]:
        companions["red"] = red_files[0]
    sibling_movies = {file for file in siblings if not _infer_image_column(file)}
    is_only_movie = sibling_movies <= {path, *red_files}
    ancestors = [parent for parent in path.parents if parent.is_relative_to(data_directory)]
    for column, pattern in _IMAGE_COLUMN_PATTERNS.items():
        is_shared = column == "beads"
        candidates = _find_nearest_images(column, ancestors if is_shared else [path.parent])
        matches = []
        for file in candidates:
            words = {word for word in extract_identity_words(file) if not has_word(pattern, word)}
            if words and words <= movie_words:
                matches.append(file)
        if not matches and (is_only_movie or is_shared):
            matches = candidates
        if len(matches) == 1:
            companions[column] = matches[0]
    return companions


def _find_nearest_images(column: str, directories: list[Path]) -> list[Path]:
    """Return the images for `column` in the first of `directories` that has any."""
    for directory in directories:
        images = [file for file in _list_images(directory) if _infer_image_column(file) == column]
        if images:
            return images
    return []


def _list_images(directory: Path) -> list[Path]:
    """List the image files, and CSV tables of beads, in `directory`."""
    return [
        file
        for file in sorted(directory.glob("[!.]*"))
        if detect_image_format(resolve_movie_file(file))
        or (_infer_image_column(file) == "beads" and file.suffix == ".csv")
    ]
