"""Name a movie's tracks, apply corrections, and write its traces and tables."""

import logging
from pathlib import Path

from dynacomp.core.metadata import RecordingMetadata
from dynacomp.core.movie_columns import NeuropalColumns
from dynacomp.core.sheet import TraceColumns
from dynacomp.imaging import colours
from dynacomp.imaging.curation import build_movie_recording, curate_tracks
from dynacomp.imaging.point_tables import build_cell_table, build_name_table, build_track_table
from dynacomp.io.netcdf import read_dataset, write_dataset, write_table

logger = logging.getLogger(__name__)


def name_cells(row: NeuropalColumns, cells: Path, table: Path) -> None:
    assert row.neuropal
    named_cells = colours.name_cells(row.neuropal, row)
    write_dataset(named_cells, cells)
    write_table(build_cell_table(named_cells), table)


def extract_traces(
    row: TraceColumns,
    corrections: Path | None,
    tracks: Path,
    cells: Path | None,
    fates: Path,
    traces: Path,
    track_table: Path,
    name_table: Path,
) -> None:
    curated = curate_tracks(
        read_dataset(tracks), read_dataset(cells) if cells else None, corrections
    )
    recording = build_movie_recording(curated, row)
    notes = RecordingMetadata.from_dataset(recording).notes
    for note in notes:
        logger.info("%s: %s", row.path, note)
    write_dataset(curated.drop_vars("expected_um").assign_attrs(notes=notes), fates)
    write_dataset(recording, traces)
    write_table(build_track_table(curated), track_table)
    write_table(build_name_table(curated), name_table)
