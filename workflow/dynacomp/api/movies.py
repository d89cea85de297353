"""Convert a movie to a recording in one call, using the same functions as the workflow."""

from pathlib import Path
from typing import Any

import xarray as xr

from dynacomp.core.camera_clock import apply_on_camera_clock
from dynacomp.core.movie_columns import MovieSource
from dynacomp.core.sheet import IdentityColumns
from dynacomp.errors import prefix_errors
from dynacomp.imaging.calibration import survey_movie
from dynacomp.imaging.clock_synchronization import fit_camera_clock
from dynacomp.imaging.colours import name_cells
from dynacomp.imaging.curation import build_movie_recording, curate_tracks
from dynacomp.imaging.extraction import measure_volumes
from dynacomp.imaging.track_assignment import track_nuclei
from dynacomp.io.movies.corrections import read_corrections
from dynacomp.io.movies.movie import open_movie
from dynacomp.io.reading import make_standalone_row
from dynacomp.io.tables.behaviour_table import attach_behaviour
from dynacomp.io.tables.events import attach_events
from dynacomp.reconstruction.fitting import count_usable_cores


def extract_traces(
    path: Path | str,
    red_channel: int | None = 1,
    *,
    threads: int | None = None,
    **sheet_columns: Any,
) -> xr.Dataset:
    """Detect, track and name the neurons of a two-channel movie, and measure their brightness.

    Progress is not saved, so use the workflow for long movies.

    Parameters
    ----------
    path : Path or str
        The movie, in one of the formats listed in docs/imaging.md.
    red_channel : int or None, default 1
        The channel of the activity-independent marker, counted from 1.
    threads : int, optional
        The number of volumes that are processed at once. The default is all usable cores.
    **sheet_columns
        Columns of the recordings sheet, such as `voxel_um`, `beads`, `neuropal` and `corrections`.

    Returns
    -------
    xarray.Dataset
        A recording, as from `read`. `green` and `red` are (time, neuron) in the camera's units,
        with NaN where a neuron was not detected or its value is unreliable. `time` is in seconds.

    Raises
    ------
    InputError
        If the movie cannot be read or tracked.

    Examples
    --------
    >>> import numpy as np
    >>> from tempfile import TemporaryDirectory
    >>> from dynacomp.simulation import movies
    >>> from dynacomp.simulation.microscope import Microscope
    >>> setup = movies.ImagingSetup(Microscope((96, 56, 18)))
    >>> positions_um = np.random.default_rng(0).uniform(-1, 1, (30, 3)) * [30, 9, 8]
    >>> centres, _ = movies.sample_nuclei(positions_um, seed=0)
    >>> neurons, activity = np.arange(len(centres)), np.ones((6, len(centres)))
    >>> volumes = movies.render_movie(setup, [centres] * 6, [neurons] * 6, activity, seed=0)
    >>> with TemporaryDirectory() as directory:
    ...     path = Path(directory, "movie.tif")
    ...     movies.write_hyperstack(path, volumes, 6, setup.microscope, rate_hz=2)
    ...     recording = extract_traces(path)
    >>> recording["green"].shape == activity.shape
    True
    """
    row = make_standalone_row(path, sheet_columns | {"red_channel": red_channel})
    source = MovieSource(**row.select_columns(MovieSource))
    if row.corrections:
        read_corrections(row.corrections)  # report an invalid table before the slow steps
    with open_movie(source) as movie:
        survey = survey_movie(movie, source)
        cells = name_cells(row.neuropal, row) if row.neuropal else None
        nuclei = measure_volumes(
            movie, survey, range(len(movie.time)), threads or count_usable_cores()
        )
    with prefix_errors(row.path):
        tracked = track_nuclei(nuclei, survey)
    recording = build_movie_recording(curate_tracks(tracked, cells, row.corrections), row)
    if camera_clock := fit_camera_clock(recording, row):
        recording = recording.assign_attrs(camera_clock=camera_clock)
    recording = apply_on_camera_clock(
        lambda dataset: attach_behaviour(dataset, row), attach_events(recording, row)
    )
    identity_columns = (*IdentityColumns.model_fields, "condition")
    user_columns = {name for name in identity_columns if sheet_columns.get(name) is not None}
    return recording.assign_attrs(row.model_dump(include=user_columns))
