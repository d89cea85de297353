"""Compute the Pareto front of one recording, and rank its states."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from dynacomp.analysis.study_analysis import analyse_study
from dynacomp.api.display import register_formatter
from dynacomp.api.pipeline import StudyRequest
from dynacomp.api.summary import build_result
from dynacomp.core.metadata import RecordingMetadata
from dynacomp.fitting.plan import RecordingShape, estimate_core_seconds
from dynacomp.fitting.settings import DEFAULT_GRID
from dynacomp.preprocessing.settings import Correction, Units
from dynacomp.reconstruction.cost import avoid_gpu_if_small
from dynacomp.reconstruction.fitting import resolve_device
from dynacomp.reconstruction.settings import Device, Method


def measure(
    traces: Any,
    rate_hz: float | None = None,
    states: Any = None,
    *,
    window_s: float | None = None,
    stride_s: float | None = None,
    units: Units = "auto",
    correction: Correction = "tmac",
    latent_dims: Sequence[int] | None = None,
    ranking_dim: int | None = None,
    seeds: Sequence[int] = tuple(DEFAULT_GRID.seeds),
    method: Method = "latent_sde",
    device: Device = "auto",
    threads: int | None = None,
    progress: bool = True,
    out: Path | str | None = None,
    **settings: Any,
) -> xr.Dataset:
    """Fit the windows of one recording, and compare the computation in its states.

    A worm is read and fitted as the workflow does by default. Any other series is treated as with
    `system: any`, whose defaults follow from its frame rate and scale. To compare two results, give
    both the same `window_s` and `noise_std`.

    Parameters
    ----------
    traces : array_like of shape (time, channel), path, or another library's object
        An array with NaN where missing, a recording's file or a result of `read`; or a pandas
        `DataFrame` or `Series`, an xarray `DataArray` or `Dataset`, a pynapple `TsdFrame` or `Tsd`,
        or an MNE `Raw` or `Epochs`. An object keeps its times, gaps and channel names.
    rate_hz : float, optional
        Frames per second. Required for traces with no timestamps.
    states : array_like of shape (time,), intervals or str, optional
        One label per frame, or per epoch; a series of labels with its own times; or intervals: a
        `DataFrame` with a start, a stop and a label, an `IntervalSet` with labels as metadata, a
        mapping of label to `IntervalSet` or to (start, stop) pairs, or MNE `Annotations`. By
        default, the recording's own labels, if it has any. A string chooses among those, as the
        sheet column `states` does.
    window_s, stride_s : float, optional
        The length of a window and the time between window starts, in seconds.
    units : {"auto", "fold_change", "zscore", "as_given"}
        The units to fit in. "auto" converts only traces that are known to be fluorescence.
    correction : {"tmac", "ratio", "none"}
        The motion correction of two-channel data.
    latent_dims : sequence of int, optional
        The latent dimensions to fit.
    ranking_dim : int, optional
        The latent dimension at which states are ranked.
    seeds : sequence of int
        Each window is fitted once per seed.
    method : str
        The reconstruction method, such as "latent_sde" or "pca".
    device : {"auto", "cpu", "cuda"}
        Where to train. "auto" uses a GPU, if there is one, for a large job.
    threads : int, optional
        The number of CPU threads; by default, all usable cores.
    progress : bool
        Whether to show a progress bar on a terminal.
    out : path, optional
        A directory for `measurement.nc`, `figure.pdf`, `figure.png` and the TSV tables `answer`,
        `answer_tests`, `state_estimates`, `windows`, `front`, `ranking` and `tests`.
    **settings
        `system`, sheet columns (`signal`, `red`, `behaviour`, ...) and fields of `FitSettings`
        (`steps`, `noise_std`, ...).

    Returns
    -------
    xarray.Dataset
        The attributes hold the `answer` in words, the settings that were used, and what was left
        out. The variables over `state` exist only if the recording has states.

        - ``front``, over latent_dim: the Pareto front, the mean `nll` of the usable fits.
        - ``nll``, ``mse``, ``status`` and the other scores of `windows.tsv`, over (window,
          latent_dim, seed).
        - ``start_s``, ``centre_s``, ``window_state``, ``state_share``, over window: its time, and
          the state at its centre.
        - ``state_front``, over (state, latent_dim), for each state with three windows or more.
        - ``rank`` and ``n_windows``, over state. Rank 1 is the highest loss at `ranking_dim`.
        - ``state_dimension``, ``state_memory_s``, over state: the estimates that the verdict tests.
        - ``computation``, ``loss_cause``, ``p_holm``, over (state, other_state): the verdict, the
          cause of a difference in loss, and that difference's corrected p-value.

    Raises
    ------
    InputError
        If a setting is invalid, or the recording cannot be read or has no usable window.

    Examples
    --------
    >>> import numpy as np
    >>> traces = np.random.default_rng(0).normal(size=(300, 8))
    >>> result = measure(traces, rate_hz=2, latent_dims=[1, 2], method="pca")
    >>> result["front"].shape
    (2,)
    """
    request = StudyRequest(
        "measure",
        window_s=window_s,
        stride_s=stride_s,
        units=units,
        correction=correction,
        latent_dims=latent_dims,
        ranking_dim=ranking_dim,
        seeds=seeds,
        method=method,
        device=device,
        threads=threads,
        progress=progress,
        **{name: value for name, value in settings.items() if name != "reference"},
    )
    if out is not None:
        from dynacomp.api import output_files  # imports matplotlib, which is slow

        output_files.check_output_directory(Path(out))

    (prepared,) = request.prepare_recordings(
        [traces], [{"rate_hz": rate_hz}], [states], [settings.get("reference")]
    )
    fitted = request.fit_recording(prepared)
    analysis = analyse_study([fitted], prepared.row.system)
    core_seconds = estimate_core_seconds(prepared.grid, RecordingShape.from_traces(prepared.traces))
    result = build_result(analysis, fitted).assign_attrs(
        notes=RecordingMetadata.from_dataset(prepared.recording).notes,
        device=resolve_device(avoid_gpu_if_small(device, core_seconds)),
    )
    if out is not None:
        output_files.write_measurement(result, analysis, Path(out))
    register_formatter()
    return result
