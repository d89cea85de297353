"""A .npy array with three axes: trial, neuron and time, in the order that `axes` gives."""

from dynacomp.core.sheet import TraceColumns
from dynacomp.errors import InputError
from dynacomp.io.containers.trials import TrialLayout
from dynacomp.io.file_type import FileType
from dynacomp.io.tables import trace_table
from dynacomp.io.tables.table import Table
from dynacomp.io.traces import InputFile, Traces


def can_read(file: InputFile) -> bool:
    return file.kind == FileType.NPY and len(file.root.shape or ()) == 3


def read(file: InputFile, source: TraceColumns) -> Traces:
    """Concatenate the trials. Without `axes`, an array with an axis of length 1 is a matrix."""
    if not (trials := TrialLayout.from_array(file.root, source)):
        return trace_table.read(file, source)
    if source.variable:
        raise InputError(
            f"`variable` is {source.variable!r}, but a npy file has none; leave `variable` empty"
        )
    values = trials.read_frames(file.root)
    table = Table.from_array(file.path, [""] * values.shape[1], values)
    traces = trace_table.extract_table_traces(table, source, "NumPy array", [])
    trials.label_trials(traces)
    return traces
