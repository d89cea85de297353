"""Stage for Figs. S6 and S10. They do not use state labels, so relabelling does not rerun it."""

from collections.abc import Iterator
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from dynacomp.core.metadata import TraceMetadata
from dynacomp.core.systems import WORM
from dynacomp.errors import prefix_errors
from dynacomp.fitting.fit_recording import resolve_noise_std
from dynacomp.fitting.settings import FitGrid
from dynacomp.io import provenance
from dynacomp.io.netcdf import read_dataset, write_frame
from dynacomp.papers.li.figures.activity import plot_named_neurons, plot_reconstructions
from dynacomp.plotting.files import PlotFactories, save_plots
from dynacomp.preprocessing.windows import cut_windows, require_windows
from dynacomp.reconstruction.fitting import fit


def draw_activity_figures(
    rows: list[dict[str, str | bool]],
    preferred: list[str],
    grid: FitGrid,
    captions: dict[str, str],
    traces: list[Path],
    figures: list[Path],
    index: Path,
) -> None:
    """Write `figures` and their `index`. `rows` holds the sheet row of each file in `traces`.

    A GFP control is plotted only if it is in `preferred`, or if all recordings are controls.
    """
    sheet = pd.DataFrame(rows).assign(file=traces).set_index("recording")
    is_control = sheet["indicator"] == WORM.control_indicator
    default_names = list(sheet.index[~is_control]) or list(sheet.index)
    candidates = sheet.loc[list(dict.fromkeys([*preferred, *default_names]))]
    simulated_names = set(sheet.index[sheet["simulated"]])
    example_name = default_names[0]
    example_traces = read_dataset(sheet["file"][example_name])
    plotters: PlotFactories = {
        "figS6": partial(plot_named_neurons, _read_interleaved(candidates), simulated_names),
        "figS10": lambda: plot_reconstructions(
            *_reconstruct_middle_window(example_traces, grid), example_name, simulated_names
        ),
    }
    write_frame(save_plots(figures[0].parent, plotters, captions), index)


def _read_interleaved(sheet: pd.DataFrame) -> Iterator[tuple[str, xr.Dataset]]:
    """Lazily yield the name and traces of each row of `sheet`, round-robin over conditions."""
    names_by_condition = (rows.index for _, rows in sheet.groupby("condition", sort=False))
    for names in zip_longest(*names_by_condition):
        for name in filter(None, names):
            yield name, read_dataset(sheet["file"][name])


def _reconstruct_middle_window(
    traces: xr.Dataset, grid: FitGrid
) -> tuple[xr.Dataset, dict[int, xr.Dataset]]:
    """Return the middle window of `traces`, and its fit at each of `grid.latent_dims`.

    The middle window is used because that choice depends on neither labels nor losses.
    """
    length_s, seed = grid.windows.lengths_s[0], grid.seeds[0]
    windows = cut_windows(traces, length_s, grid.windows)
    with prefix_errors(TraceMetadata.from_dataset(traces).source):
        require_windows(windows, length_s, traces["time"].values)
    start_frame = windows.first_frames[len(windows) // 2]
    window = traces.isel(time=slice(start_frame, None)).head(time=windows.frame_count)
    fit_options: dict[str, Any] = resolve_noise_std(grid, traces, windows).fit.model_dump() | {
        "keep_reconstruction": True,
        "seed": seed,
        "method": grid.methods[0],
        "device": "cpu",
        "threads": 1,
    }
    provenance.get_provenance().seeds.add(seed)
    values = window["activity"].values[None]
    return window, {
        latent_dim: fit(values, latent_dim, progress=False, **fit_options)
        for latent_dim in sorted(grid.latent_dims)
    }
