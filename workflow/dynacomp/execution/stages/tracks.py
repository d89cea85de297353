"""Track a movie's nuclei."""

from pathlib import Path

from dynacomp.errors import prefix_errors
from dynacomp.imaging.extraction import concatenate_measurements
from dynacomp.imaging.track_assignment import track_nuclei
from dynacomp.io.netcdf import read_dataset, write_dataset


def write_tracks(movie: str, survey: Path, nuclei: list[Path], tracks: Path) -> None:
    measurements = concatenate_measurements([read_dataset(shard) for shard in nuclei])
    survey_dataset = read_dataset(survey)
    with prefix_errors(movie):
        write_dataset(track_nuclei(measurements, survey_dataset), tracks)
