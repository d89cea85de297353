"""Draw a movie's quality figure and contact sheet."""

from functools import partial
from pathlib import Path

from dynacomp.core.movie_columns import MovieSource
from dynacomp.io.movies.movie import open_movie
from dynacomp.io.netcdf import read_dataset
from dynacomp.plotting.files import save_plots
from dynacomp.plotting.movie import plot_contact_sheet, plot_tracking, select_contact_volumes
from dynacomp.plotting.style import SCREEN_DPI


def draw_movie_figures(
    row: MovieSource,
    name: str,
    simulated: bool,
    survey: Path,
    fates: Path,
    quality: list[Path],
    contact_sheet: list[Path],
) -> None:
    detections = read_dataset(fates)
    with open_movie(row) as movie:
        projections = {
            volume: movie.read(volume).red.max(axis=0)
            for volume in select_contact_volumes(detections)
        }
    for paths, create_plot in (
        (quality, partial(plot_tracking, name, detections, read_dataset(survey), simulated)),
        (contact_sheet, partial(plot_contact_sheet, name, detections, projections, simulated)),
    ):
        save_plots(paths[0].parent, {paths[0].stem: create_plot}, dpi=SCREEN_DPI)
