"""The stages that read a movie. They import no tracking code, so editing it does not rerun them."""

import logging
import shutil
from pathlib import Path

from dynacomp.core.movie_columns import MovieSource
from dynacomp.errors import InputError
from dynacomp.imaging.calibration import build_bead_table, survey_movie
from dynacomp.imaging.extraction import concatenate_measurements, measure_volumes
from dynacomp.io import provenance
from dynacomp.io.checksums import hash_text
from dynacomp.io.movies.movie import open_movie
from dynacomp.io.netcdf import read_dataset, write_dataset, write_table

logger = logging.getLogger(__name__)

VOLUMES_PER_CHECKPOINT = 100  # the most work that a killed job loses


def write_survey(row: MovieSource, survey: Path, beads: Path) -> None:
    with open_movie(row) as movie:
        survey_dataset = survey_movie(movie, row)
    for note in survey_dataset.attrs["notes"]:
        logger.info("%s: %s", row.path, note)
    write_dataset(survey_dataset, survey)
    write_table(build_bead_table(survey_dataset), beads)


def find_nuclei(
    row: MovieSource, survey: Path, shard: int, shards: int, threads: int, nuclei: Path
) -> None:
    """Measure part `shard` (from 1) of `shards` of the movie, with a checkpoint after each block.

    The checkpoint directory is named by a digest of the job's data, settings and code, so that a
    different job never reuses it.
    """
    checkpoint_root = nuclei.with_name(f".{nuclei.stem}")
    checkpoint_directory = checkpoint_root / hash_text(provenance.get_provenance().to_json())[:16]
    survey_dataset = read_dataset(survey)
    volume_count = survey_dataset.sizes["volume"]
    volume_indices = range(volume_count * (shard - 1) // shards, volume_count * shard // shards)
    measurements = []
    with open_movie(row) as movie:
        for start in range(0, max(len(volume_indices), 1), VOLUMES_PER_CHECKPOINT):
            block = volume_indices[start : start + VOLUMES_PER_CHECKPOINT]
            checkpoint_path = checkpoint_directory / f"{start}.nc"
            try:
                measurements.append(read_dataset(checkpoint_path))
                logger.info("volumes %d to %d were done before", block.start, block.stop - 1)
            except InputError:
                measurements.append(measure_volumes(movie, survey_dataset, block, threads))
                write_dataset(measurements[-1], checkpoint_path)
    write_dataset(concatenate_measurements(measurements), nuclei)
    shutil.rmtree(checkpoint_root, ignore_errors=True)
