"""TMAC's `tmac_output.mat`."""

import numpy as np

from dynacomp.core.sheet import TraceColumns
from dynacomp.errors import InputError
from dynacomp.io.traces import InputFile, Traces, orient_time_first


def can_read(file: InputFile) -> bool:
    return {"a", "m", "sample_rate"} <= file.root.children.keys()


def read(file: InputFile, source: TraceColumns) -> Traces:
    """Read the activity that TMAC inferred, with NaN where a raw channel was missing."""
    node = (
        file.root.require_node(source.variable)
        if source.variable
        else file.root.require_node("a_nan", "a")
    )
    values = orient_time_first(node.read_numbers(), node.name, None, "rows")
    rate_hz = file.root.require_node("sample_rate").read_scalar()
    if not rate_hz > 0:
        raise InputError(f"sample_rate is {rate_hz}, but must be above zero")
    signal = "ratio" if node.name in ("a_nan", "a") else None
    return Traces(
        "TMAC output",
        values,
        time=np.arange(len(values)) / rate_hz,
        signal=signal,
        has_stated_rate=True,
    )
