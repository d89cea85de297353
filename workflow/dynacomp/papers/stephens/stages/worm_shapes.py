"""Stages that compute the modes of a worm's posture, and fit the dynamics of their phase."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from dynacomp.behaviour.eigenworms import (
    LEADING_MODE_COUNT,
    fit_eigenworms,
    project_angles,
    tangent_angles,
)
from dynacomp.behaviour.head import head_first
from dynacomp.behaviour.phase.dynamics import phase_dynamics
from dynacomp.behaviour.phase.settings import PhaseSettings
from dynacomp.errors import InputError, prefix_errors
from dynacomp.formats.frames import read_frames
from dynacomp.io.netcdf import write_dataset, write_table
from dynacomp.io.posture.centerlines import read_centerlines
from dynacomp.io.posture.track import Track
from dynacomp.io.reading import read
from dynacomp.papers.stephens.posture_modes import posture_modes
from dynacomp.papers.stephens.settings import CrawlDataSettings, PostureDataSettings

logger = logging.getLogger(__name__)
_DEFAULT_RATE_HZ = 30.0  # used only to decide which frames are adjacent when locating the head


def find_modes(name: str, posture: PostureDataSettings, result: Path) -> None:
    """Write the posture modes of the worm `name` to `result`."""
    track = read_centerlines(posture.centerlines)
    time_s = np.arange(len(track.points)) / _DEFAULT_RATE_HZ if track.time is None else track.time
    with prefix_errors(posture.centerlines):
        images = read_frames(posture.frames) if posture.frames else None
        modes = posture_modes(_orient_track(track, time_s), images)
    write_dataset(modes.assign_attrs(name=name, simulated=posture.simulated), result)


def fit_phase(name: str, crawl: CrawlDataSettings, seed: int, result: Path, table: Path) -> None:
    """Write the phase model of the worm `name` to `result`, and its per-frame values to `table`."""
    source_path = crawl.amplitudes or crawl.centerlines
    settings = crawl.model_dump(include=set(PhaseSettings.model_fields))
    with prefix_errors(source_path):
        amplitudes, time_s = _read_amplitudes(crawl)
        dynamics = phase_dynamics(amplitudes, time_s, crawl.stimuli_s, seed, **settings)
    if not dynamics.converged:
        logger.warning(
            "%s: the fit did not converge; try a lower `order` or `harmonics`", source_path
        )
    write_dataset(dynamics.assign_attrs(name=name, simulated=crawl.simulated), result)
    columns = {
        "time_s": dynamics["time"].values,
        "phase_rad": dynamics["phase"].values,
        "omega_rad_per_s": dynamics["phase_velocity"].values,
        "state": dynamics["state"].values,
    }
    write_table(pd.DataFrame(columns), table)


def _read_amplitudes(crawl: CrawlDataSettings) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenworm amplitudes (frame, mode) of `crawl`, and their times in seconds."""
    if crawl.centerlines is None:
        dataset = read(str(crawl.amplitudes), rate_hz=crawl.rate_hz, variable=crawl.variable)
        return dataset["activity"].values, dataset["time"].values
    track = read_centerlines(crawl.centerlines)
    if track.time is not None:
        time_s = track.time
    elif crawl.rate_hz:
        time_s = np.arange(len(track.points)) / crawl.rate_hz
    else:
        raise InputError("has no times; set `rate_hz` to its frame rate")
    angles = tangent_angles(_orient_track(track, time_s))
    return project_angles(angles, fit_eigenworms(angles).basis[:LEADING_MODE_COUNT]), time_s


def _orient_track(track: Track, time_s: np.ndarray) -> np.ndarray:
    """Return the centerlines of `track`, ordered from head to tail."""
    return (
        track.points
        if track.is_head_first
        else head_first(time_s, track.points, None, track.appearance)
    )
