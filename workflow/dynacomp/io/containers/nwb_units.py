"""The sorted units of an NWB file, as binned spike counts."""

import numpy as np
from numpy.typing import NDArray

from dynacomp.errors import AmbiguousInputError, InputError
from dynacomp.io.containers.node import Node
from dynacomp.io.containers.nwb_intervals import (
    BIN_EDGE_TOLERANCE,
    list_interval_tables,
    read_epochs,
    read_row_ends,
)
from dynacomp.io.limits import check_shape
from dynacomp.io.reader_utils import (
    find_acceptance_mask,
    select_accepted_cells,
)
from dynacomp.io.traces import FloatArray, Traces


def read_units(root: Node, units: Node, rate_hz: float | None) -> Traces:
    """Count spikes in bins of 1 / `rate_hz` seconds, timestamped at the start of each bin.

    A unit is NaN in each bin that its observation intervals do not cover completely.
    """
    spike_trains = _split_by_unit(units, units.require_node("spike_times"))
    ids = (
        node.read_strings() if (node := units.find("id")) else [*map(str, range(len(spike_trains)))]
    )
    observation_intervals = (
        _split_by_unit(units, node) if (node := units.find("obs_intervals")) else None
    )
    if len(ids) != len(spike_trains) or (
        observation_intervals is not None and len(observation_intervals) != len(spike_trains)
    ):
        raise InputError(f"the columns of {units.name} disagree in length")
    rows, notes = np.arange(len(spike_trains)), list[str]()
    if acceptance := find_acceptance_mask(units):
        rows = select_accepted_cells(
            acceptance[0], len(rows), f"{units.name}/{acceptance[1]}", notes
        )
    if rate_hz is None:
        raise AmbiguousInputError(
            f"holds the spike times of {len(rows)} units; give the number of bins per second in "
            "`rate_hz`",
            "rate_hz",
            placeholder=1.0,
        )
    first_bin, bin_count = _compute_bin_range(root, spike_trains, rate_hz)
    check_shape((bin_count, len(rows)), f"the counts at {rate_hz:g} Hz")
    time = (first_bin + np.arange(bin_count)) / rate_hz
    counts = np.empty((bin_count, len(rows)), np.float32, order="F")
    for column, row in enumerate(rows):
        bins = (
            _compute_bin_indices(spike_trains[row][np.isfinite(spike_trains[row])], rate_hz)
            - first_bin
        )
        counts[:, column] = np.bincount(bins.astype(int), minlength=bin_count)
        if (
            observation_intervals is not None
            and observation_intervals[row].size
            and observation_intervals[row].shape[1:] == (2,)
        ):
            spans = observation_intervals[row] * rate_hz - first_bin
            counts[~_find_covered_bins(spans, bin_count), column] = np.nan
    if np.isnan(counts).all():
        raise AmbiguousInputError(
            f"no bin of {1 / rate_hz:g} s lies completely inside obs_intervals; increase `rate_hz`",
            "rate_hz",
        )
    notes.append(f"counted the spikes of {units.name} in bins of {1000 / rate_hz:g} ms")
    names = [f"unit_{ids[row]}" for row in rows]
    return Traces(
        "NWB units",
        counts,
        time=time,
        names=names,
        signal="counts",
        inferred_metadata={"system": "any"},
        notes=notes,
    )


def _find_covered_bins(spans: FloatArray, bin_count: int) -> NDArray[np.bool_]:
    """Return a mask of the bins inside the union of `spans`, which are (start, stop) in bins."""
    spans = spans[spans[:, 0] < spans[:, 1]]
    starts, stops = spans[np.argsort(spans[:, 0])].T
    stops = np.maximum.accumulate(stops)
    # Merge the spans that touch or overlap.
    is_first = starts > np.append(-np.inf, stops[:-1]) + BIN_EDGE_TOLERANCE
    is_first[:1] = True
    starts, stops = starts[is_first], np.append(-np.inf, stops[np.roll(is_first, -1)])
    bins = np.arange(bin_count)
    started_counts = np.searchsorted(starts, bins + BIN_EDGE_TOLERANCE)
    return stops[started_counts] >= bins + 1 - BIN_EDGE_TOLERANCE


def _split_by_unit(units: Node, column: Node) -> list[FloatArray]:
    if (ends := read_row_ends(units, column)) is None:
        raise InputError(f"{column.name} has no `_index` dataset that assigns its entries to units")
    return np.split(np.atleast_1d(column.read_numbers()).astype(float), ends)[:-1]


def _compute_bin_indices(times: FloatArray, rate_hz: float) -> FloatArray:
    """Return the bin of each of `times`, with a tolerance for rounding errors at bin edges."""
    return np.floor(times * rate_hz + 1e-7)


def _compute_bin_range(
    root: Node, spike_trains: list[FloatArray], rate_hz: float
) -> tuple[float, int]:
    """Return the first bin and the bin count: the span of the spikes, extended to nearby epochs."""
    spikes = np.concatenate([[], *(train[np.isfinite(train)] for train in spike_trains)])
    if not len(spikes):
        raise InputError("its units have no spikes")
    first, last = _compute_bin_indices(np.array([spikes.min(), spikes.max()]), rate_hz)
    # A longer interval without spikes indicates that acquisition was off.
    max_margin_bins = 10 * (last - first + 1) / len(spikes) + 1
    for epoch in (epoch for table in list_interval_tables(root) for epoch in read_epochs(table)):
        start, stop = np.array([epoch["start_s"], epoch["stop_s"] or np.nan]) * rate_hz
        if first - max_margin_bins <= start < first:
            first = np.floor(start + 1e-7)
        if last < stop - 1 <= last + max_margin_bins:
            last = np.floor(stop + 1e-7) - 1
    return first, int(min(last - first + 1, 2**62))
