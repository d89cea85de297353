"""Stages that evaluate the claims and draw the figures of Stephens, Osborne and Bialek.

Each list of result files is empty if the study omits that analysis.
"""

from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from dynacomp.io.netcdf import read_dataset, write_table
from dynacomp.papers.claims import build_claims_table
from dynacomp.papers.stephens.claims import (
    evaluate_eigenworm_claims,
    evaluate_phase_claims,
    evaluate_pursuit_claims,
    evaluate_retina_claims,
    evaluate_word_claims,
)
from dynacomp.papers.stephens.figures.eigenworms import plot_eigenworms
from dynacomp.papers.stephens.figures.networks import plot_landscapes, plot_zipf
from dynacomp.papers.stephens.figures.phase import plot_phase_dynamics
from dynacomp.papers.stephens.figures.pursuit import plot_pursuit_modes
from dynacomp.plotting.files import remove_figures, save_plots


def write_simplicity_claims(
    postures: list[Path],
    crawls: list[Path],
    words: list[Path],
    groups: list[Path],
    landscape: list[Path],
    pursuit: list[Path],
    claims: Path,
) -> None:
    """Evaluate every claim on the result files, and write the table to `claims`."""
    evaluated_claims = [
        *evaluate_eigenworm_claims(_read_summaries(postures)),
        *evaluate_phase_claims(_read_summaries(crawls)),
        *evaluate_word_claims(_read_summaries(words)),
        *evaluate_retina_claims(_read_summaries(groups), _read_summaries(landscape)),
        *evaluate_pursuit_claims(_read_summaries(pursuit)),
    ]
    write_table(build_claims_table(evaluated_claims), claims)


def draw_simplicity_figures(
    postures: list[Path],
    crawls: list[Path],
    words: list[Path],
    groups: list[Path],
    landscape: list[Path],
    pursuit: list[Path],
    figures: list[Path],
) -> None:
    """Write `figures`, and remove those of analyses that the study no longer has."""
    plotters = {
        f"simplicity_fig3_{dynamics.attrs['name']}": partial(plot_phase_dynamics, dynamics)
        for dynamics in map(read_dataset, crawls)
    }
    if pursuit:
        plotters["simplicity_fig1"] = partial(plot_pursuit_modes, read_dataset(pursuit[0]))
    if postures:
        plotters["simplicity_fig2"] = partial(plot_eigenworms, list(map(read_dataset, postures)))
    if words or groups:
        corpus = _read_optional_dataset(words)
        plotters["simplicity_fig4"] = partial(plot_zipf, corpus, _read_optional_dataset(groups))
        plotters["simplicity_fig5"] = partial(
            plot_landscapes, corpus, _read_optional_dataset(landscape)
        )
    output_directory = figures[0].parent
    save_plots(output_directory, plotters)
    existing_names = {path.stem for path in output_directory.glob("simplicity_fig*.png")}
    remove_figures(output_directory, existing_names - plotters.keys())


def _read_summaries(paths: list[Path]) -> list[Any]:
    """Return the attributes of each file. The module `summaries` defines their types."""
    return [read_dataset(path).attrs for path in paths]


def _read_optional_dataset(paths: list[Path]) -> xr.Dataset | None:
    return read_dataset(paths[0]) if paths else None
