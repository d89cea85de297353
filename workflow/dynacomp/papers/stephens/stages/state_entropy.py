"""Stages that fit and plot maximum entropy models of the study's recordings, by state."""

import logging
from pathlib import Path

import pandas as pd

from dynacomp.core.metadata import TraceMetadata
from dynacomp.core.sheet import IdentityColumns
from dynacomp.io.netcdf import read_dataset, read_frame, write_frame, write_table
from dynacomp.papers.stephens.figures.state_entropy import plot_state_entropies
from dynacomp.papers.stephens.maxent.settings import StateSettings
from dynacomp.papers.stephens.maxent.states import (
    ENTROPY_COLUMNS,
    STATE_TABLE_COLUMNS,
    state_entropies,
)
from dynacomp.papers.stephens.state_entropy import compare_state_entropies, compute_animal_means
from dynacomp.plotting.files import save_plots

logger = logging.getLogger(__name__)


def fit_states(
    identities: list[IdentityColumns],
    settings: StateSettings,
    seed: int,
    traces: list[Path],
    behaviour: list[Path],
    table: Path,
    tests: Path,
    stored: Path,
) -> None:
    """Write the entropies to `table` (TSV) and `stored` (NetCDF), and their tests to `tests`."""
    recording_tables = []
    for identity, traces_path, labels_path in zip(identities, traces, behaviour, strict=True):
        recording = read_dataset(traces_path)
        activity, states = recording["activity"].values, read_dataset(labels_path)["state"].values
        if activity.shape[1] < settings.group_size:
            logger.warning(
                "skipped %s: its %d neurons are fewer than simplicity.states.group_size=%d",
                identity.recording,
                activity.shape[1],
                settings.group_size,
            )
            entropies = pd.DataFrame(columns=STATE_TABLE_COLUMNS)
        else:
            entropies = state_entropies(activity, states, seed, **settings.model_dump())
        rate_hz = TraceMetadata.from_dataset(recording).rate_hz
        recording_tables.append(entropies.assign(**identity.model_dump(), rate_hz=rate_hz))
    study_table = pd.concat(recording_tables, ignore_index=True)
    study_table = study_table.astype(dict.fromkeys(ENTROPY_COLUMNS, float))
    study_table = study_table[[*IdentityColumns.model_fields, "rate_hz", *STATE_TABLE_COLUMNS]]
    write_table(study_table, table)
    write_table(compare_state_entropies(compute_animal_means(study_table)), tests)
    write_frame(study_table, stored)


def draw_state_entropies(settings: StateSettings, stored: Path, figure: list[Path]) -> None:
    """Write the files in `figure` from the entropies in `stored`."""
    entropies = read_frame(stored)
    save_plots(
        figure[0].parent, {figure[0].stem: lambda: plot_state_entropies(entropies, settings)}
    )
