"""Workflow stage that converts a recording to NetCDF."""

from pathlib import Path

from dynacomp.core.sheet import TraceColumns
from dynacomp.io import reading
from dynacomp.io.netcdf import read_dataset, write_dataset


def read_recording(row: TraceColumns, extracted: Path | None, recording: Path) -> None:
    """Write the recording of `row` to `recording`. For a movie, copy the `extracted` traces."""
    dataset = (
        reading.read_reference(read_dataset(extracted), row)
        if extracted
        else reading.read(**row.model_dump(exclude_none=True))
    )
    write_dataset(dataset, recording)
