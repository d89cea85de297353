"""Subtraction of Suite2p's neuropil, for its own files and for its NWB export."""

import numpy as np

from dynacomp.errors import AmbiguousInputError, InputError
from dynacomp.io.traces import FloatArray, Traces

_DEFAULT_COEFFICIENT = 0.7


def resolve_coefficient(
    sheet_value: float | None, file_value: float | None = None
) -> tuple[float, str]:
    """Return the neuropil coefficient, and a description of its origin for the notes."""
    if sheet_value is not None:
        return sheet_value, "as set in `neuropil`"
    if file_value is None:
        return _DEFAULT_COEFFICIENT, "Suite2p's default; `neuropil` sets another coefficient"
    if not 0 <= file_value < np.inf:
        raise AmbiguousInputError(
            f"the neuropil coefficient in ops is {file_value:g}, but must be 0 or more; set "
            "`neuropil`",
            "neuropil",
        )
    return file_value, "the coefficient in ops"


def subtract_neuropil(
    values: FloatArray, neuropil: FloatArray | None, coefficient: float
) -> FloatArray:
    """Subtract `coefficient * neuropil` from `values` in place. Zero-padded frames become NaN."""
    if neuropil is not None and neuropil.shape != values.shape:
        raise InputError(f"the neuropil is {neuropil.shape}, but the traces are {values.shape}")
    is_padding = ~values.any(axis=1)
    if neuropil is not None and coefficient:
        values -= coefficient * neuropil
    values[is_padding] = np.nan
    return values


def check_baselines(traces: Traces, coefficient: float, sheet_value: float | None) -> None:
    """Note the cells with a negative mean. If most have one, require a `sheet_value`."""
    totals = np.add.reduce(traces.values, axis=0, where=np.isfinite(traces.values))
    if not coefficient or not (negative_count := np.count_nonzero(totals < 0)):
        return
    message = (
        f"subtracting {coefficient:g} of the neuropil leaves {negative_count} of {len(totals)} "
        "cells with a negative mean; set `neuropil` to a smaller coefficient, or to 0 for no "
        "subtraction"
    )
    if sheet_value is None and 2 * negative_count > len(totals):
        raise AmbiguousInputError(message, "neuropil", placeholder=0.0)
    traces.notes.append(message)
