"""Draft a recordings sheet from a directory of data files, for the user to review."""

import re
from pathlib import Path
from typing import NamedTuple

from dynacomp.core.metadata import RecordingMetadata
from dynacomp.core.sheet import FLUORESCENCE_SIGNALS
from dynacomp.core.systems import GENERIC, WORM, System, SystemProfile, get_profile
from dynacomp.errors import InputError
from dynacomp.io.duplicates import find_duplicates
from dynacomp.io.limits import MAX_SHEET_ROWS
from dynacomp.io.movies.paths import ImageFormat, detect_image_format, resolve_movie_file
from dynacomp.io.readers.registry import list_source_files, resolve_trace_file
from dynacomp.study.init.candidates import CandidateRow, SheetCells, format_reason, read_candidates
from dynacomp.study.init.file_names import (
    COLUMN_PATTERNS,
    SIGNAL_PATTERN,
    TRACES_PATTERN,
    extract_identity_words,
    find_data_files,
    has_word,
    infer_column,
)

_IMMOBILE_PATTERN = r"immobil\w*|paraly\w*"
_WORM_PATTERN = r"worms?\d*|c?elegans|nematodes?|neuropal|brainscanner\d*"

# Keyed by sheet column, parent directory and identity words.
type _FileIndex = dict[tuple[str, Path, tuple[str, ...]], Path]


class SheetDraft(NamedTuple):
    """Drafted `rows`, each with a `note` on missing cells, and the config values chosen for them.

    `skipped` has one line, with the reason, for each file that is in no row.
    """

    rows: list[SheetCells]
    skipped: list[str]
    system: System = WORM.name
    system_reason: str = ""
    units: str = "fold_change"


def draft_sheet(data_directory: Path, study_directory: Path) -> SheetDraft:
    """Read the files under `data_directory`, pairing those whose names differ only by column."""
    data_directory, study_directory = data_directory.resolve(), study_directory.resolve()
    candidates, skipped = _collect_candidates(data_directory, study_directory, GENERIC.name)
    system, system_reason = _detect_system(candidates, data_directory)
    if system != GENERIC.name and not all(candidate.is_movie for candidate in candidates):
        # What a file leaves open depends on the system, so read it again as the study will.
        candidates, skipped = _collect_candidates(data_directory, study_directory, system)

    # Among duplicates, keep the largest recording, and then the one with the shortest path.
    by_priority = sorted(
        candidates, key=lambda row: (-row.value_count, len(str(row.cells["path"])))
    )
    originals = find_duplicates({candidate: candidate.fingerprint for candidate in by_priority})
    for duplicate, original in originals.items():
        relative_path = duplicate.cells["path"].relative_to(data_directory)
        skipped.append(f"{relative_path}: the same data as {original.cells['recording']}")
        candidates.remove(duplicate)

    profile = get_profile(system)
    units = _select_units(_fill_signals(candidates, profile), profile)
    rows = [_build_row(candidate, profile, units, study_directory) for candidate in candidates]
    _make_names_unique(rows)
    return SheetDraft(rows, skipped, system, system_reason, units)


def _detect_system(candidates: list[CandidateRow], data_directory: Path) -> tuple[System, str]:
    """Return the `system` that the strongest evidence in `candidates` shows, and that evidence."""
    from dynacomp.behaviour.system_detection import (
        SystemEvidence,
        find_system_evidence,
        select_strongest_evidence,
    )

    evidence = []
    for candidate in candidates:
        relative_path = candidate.cells["path"].relative_to(data_directory.parent)
        has_hint = has_word(_WORM_PATTERN, relative_path) or any(
            column in candidate.cells for column in ("centerlines", "neuropal")
        )
        if candidate.recording is not None:
            evidence.append(find_system_evidence(candidate.recording, has_hint))
        elif candidate.is_movie and _is_leifer_movie(candidate.cells["path"]):
            evidence.append(SystemEvidence.WORM_FORMAT_OR_NAMES)
        elif has_hint:
            evidence.append(SystemEvidence.WORM_BEHAVIOUR)
    strongest = select_strongest_evidence(evidence)
    return strongest.system, strongest.description


def _is_leifer_movie(path: Path) -> bool:
    return detect_image_format(resolve_movie_file(path)) is ImageFormat.LEIFER


def _collect_candidates(
    data_directory: Path, study_directory: Path, system: System
) -> tuple[list[CandidateRow], list[str]]:
    """Return the candidate rows, and one line with the reason for each unused file."""
    files = list(find_data_files(data_directory, study_directory))
    if len(files) > MAX_SHEET_ROWS:
        raise InputError(
            f"{data_directory}: holds over {MAX_SHEET_ROWS:,} data files; "
            "give a subdirectory as --recordings"
        )
    file_index = {
        (infer_column(file), file.parent, extract_identity_words(file)): file
        for file in files
        if detect_image_format(file) != "TIFF"
    }
    directories = {file for file in files if file.is_dir()}
    candidates: list[CandidateRow] = []
    used_files: set[Path] = set()
    skip_reasons: dict[Path, str] = {}
    for file in sorted(files, key=lambda file: (file not in directories, infer_column(file))):
        is_directory = file in directories
        is_red_only = infer_column(file) == "red" and not has_word(TRACES_PATTERN, file.stem)
        is_inside_recording = file.parent in directories and not is_directory
        if file in used_files or file in skip_reasons or is_red_only or is_inside_recording:
            continue
        # The row names a tool's output directory itself, so that planes added later are read too.
        path = resolve_trace_file(file) if resolve_trace_file(file).parent == file else file
        cells = {"path": path} | _find_paired_files(file, file_index)
        try:
            file_candidates = read_candidates(cells, data_directory, skip_reasons, system)
        except InputError as error:
            skip_reasons.setdefault(file, format_reason(error, resolve_trace_file(file)))
            continue
        relative_path = file.relative_to(data_directory.parent)
        for candidate in file_candidates:
            used_files |= {file, *list_source_files(file)}
            used_files |= {cell for cell in candidate.cells.values() if isinstance(cell, Path)}
            subject = _format_subject(candidate.cells, system) if len(file_candidates) > 1 else ""
            identity = _infer_identity(relative_path, is_directory, subject)
            candidate.cells = identity | candidate.cells
        candidates += file_candidates
    skipped = [
        f"{file.relative_to(data_directory)}: {skip_reasons.get(file, 'paired with no traces')}"
        for file in files
        if file not in used_files
    ]
    return candidates, skipped


def _find_paired_files(file: Path, file_index: _FileIndex) -> dict[str, Path]:
    """Return, by sheet column, the files in `file_index` that share the recording of `file`.

    A name may lack the words of `SIGNAL_PATTERN`, except in a red channel, which must be the same
    kind of trace. An exact match takes precedence.
    """
    words = extract_identity_words(file)
    subject_words = tuple(word for word in words if not has_word(SIGNAL_PATTERN, word))
    keys = [(column, file.parent, subject_words) for column in COLUMN_PATTERNS if column != "red"]
    keys += [(column, file.parent, words) for column in COLUMN_PATTERNS]
    if file.is_dir():
        keys += [(column, file, ()) for column in COLUMN_PATTERNS]
    paired_files = {key[0]: file_index[key] for key in keys if key in file_index}
    input_files = {file, *list_source_files(file)}
    return {column: path for column, path in paired_files.items() if path not in input_files}


def _format_subject(cells: SheetCells, system: System) -> str:
    """Return the part of a recording's name that tells it from the others in its file."""
    if "worm" in cells:
        return f"{'subject' if system == GENERIC.name else system}{cells['worm']}"
    return str(cells.get("variable", "")).replace("/", "-")


def _infer_identity(relative_path: Path, is_directory: bool, subject: str) -> SheetCells:
    """Infer `recording`, `condition` and `indicator` from `relative_path`.

    Its first component is the data directory, whose name may also state the condition.
    """
    parts = list(relative_path.parts[1:-1])
    if is_directory:
        parts.append(relative_path.name)
    elif extract_identity_words(relative_path):
        parts.append(relative_path.stem)
    parts = parts or list(relative_path.parts[:1])
    if subject:
        parts.append(subject)
    name = " ".join("-".join(parts).split())
    return {
        "recording": re.sub(r"^\W+", "", name) or "recording",
        "condition": "immobilised" if has_word(_IMMOBILE_PATTERN, relative_path) else "moving",
        "indicator": "gfp" if has_word("e?gfp", relative_path) else "gcamp",
    }


def _fill_signals(candidates: list[CandidateRow], profile: SystemProfile) -> set[str]:
    """Set `signal` in each readable row, to "" if it is uncertain, and return the values set."""
    signals = set()
    for candidate in candidates:
        if candidate.recording is None:
            signals.add("raw" if candidate.is_movie else "")
            continue
        metadata = RecordingMetadata.from_dataset(candidate.recording)
        is_guessed_raw = metadata.signal_guessed and metadata.signal == "raw"
        is_uncertain = metadata.signal == "unknown" or (
            is_guessed_raw and not profile.assumes_fluorescence
        )
        candidate.cells["signal"] = "" if is_uncertain else metadata.signal
        signals.add(candidate.cells["signal"])
    return signals


def _select_units(signals: set[str], profile: SystemProfile) -> str:
    if not profile.assumes_fluorescence and not signals <= {*FLUORESCENCE_SIGNALS}:
        # Two channels cannot be used as given, so each recording keeps its own conversion.
        return "auto" if "raw" in signals else "as_given"
    return "zscore" if signals == {"zscore"} else "fold_change"


def _build_row(
    candidate: CandidateRow, profile: SystemProfile, units: str, study_directory: Path
) -> SheetCells:
    """Return the cells of `candidate` that apply to `profile`, with its notes in `note`."""
    row = {
        column: _format_path(cell, study_directory) if isinstance(cell, Path) else cell
        for column, cell in candidate.cells.items()
    }
    for column in ("condition", "indicator"):
        if column not in profile.column_choices:
            del row[column]
    notes = list(candidate.notes)
    if units == "fold_change" and row.get("signal") == "":
        notes.append("set `signal` to raw, ratio, dff, dff_percent or zscore")
    if units == "fold_change" and row.get("signal") == "zscore":
        notes.append("z-scored, so it needs a study of its own, with `units: zscore`")
    return row | {"note": "; ".join(notes)}


def _make_names_unique(rows: list[SheetCells]) -> None:
    """Append a number, in place, to each `recording` that repeats another, ignoring case."""
    used_names: set[str] = set()
    for row in rows:
        base_name, suffix_number = row["recording"], 1
        while row["recording"].casefold() in used_names:
            suffix_number += 1
            row["recording"] = f"{base_name}-{suffix_number}"
        used_names.add(row["recording"].casefold())


def _format_path(path: Path, study_directory: Path) -> str:
    """Format `path` relative to the sheet if it is inside the study, so that the study can move."""
    if path.is_relative_to(study_directory):
        return f"../{path.relative_to(study_directory).as_posix()}"
    return str(path)
