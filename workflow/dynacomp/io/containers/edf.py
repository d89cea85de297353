"""The European Data Format (EDF, EDF+ and BDF), in which EEG and sleep studies are saved."""

import re
import warnings
from contextlib import suppress
from datetime import time
from pathlib import Path
from typing import Any

import numpy as np

from dynacomp.core.metadata import Event
from dynacomp.core.sheet import TraceColumns
from dynacomp.errors import InputError
from dynacomp.io.annotations import add_annotations
from dynacomp.io.electrophysiology import (
    AUXILIARY_LABEL_PATTERN,
    BLOCK_VALUES,
    Channel,
    read_channels,
    select_channels,
)
from dynacomp.io.file_type import FileType, check_trailing_bytes, wrap_library_errors
from dynacomp.io.reader_utils import make_event
from dynacomp.io.traces import InputFile, Traces, TracesNotFoundError

START_TIME_KEY = "start_time"  # in `inferred_metadata`: the time of day, in ISO format
_HEADER_PATTERN = rb"(0 {7}|\xffBIOSEMI)[^\n]{176}[\d ]{8}"
# EDF+ labels start with the signal type.
_NEURAL_LABEL_PATTERN = re.compile(r"(i|s)?eeg|ecog|lfp", re.IGNORECASE)


class EdfFile:
    """An EDF or BDF file, passed to edfio in blocks of data records to bound the memory."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as stream:
            self._header = stream.read(256)
            signal_count = int(self._header[252:256])
            self._header += stream.read(256 * signal_count)
        self._is_bdf = not self._header.startswith(b"0")
        offsets = range(256 + 216 * signal_count, 256 + 224 * signal_count, 8)
        record_values = sum(int(self._header[offset : offset + 8]) for offset in offsets)
        self._record_bytes = record_values * (3 if self._is_bdf else 2)
        self._block_records = max(BLOCK_VALUES // record_values, 1)
        size = path.stat().st_size
        self.record_count, extra_bytes = divmod(size - len(self._header), self._record_bytes)
        declared_count = int(self._header[236:244])  # -1 until the recorder closes the file
        if declared_count > self.record_count:
            raise EOFError(f"it has {self.record_count} records of {declared_count}")
        if declared_count >= 0:
            check_trailing_bytes(path, size - extra_bytes)
        self.first_record = self._read_records(0, 1)

    def read_samples(self, signal_indices: list[int], start: int, stop: int) -> np.ndarray:
        """Return the physical values from sample `start` to `stop`, as (signal, sample)."""
        record_samples = self.first_record.signals[signal_indices[0]].samples_per_data_record
        first_record, offset = divmod(start, record_samples)
        stop_record = -(-stop // record_samples)
        blocks = []
        for record in range(first_record, stop_record, self._block_records):
            block = self._read_records(record, min(record + self._block_records, stop_record))
            signals = block.signals
            blocks.append(np.stack([signals[index].data for index in signal_indices]))
        return np.hstack(blocks)[:, offset : offset + stop - start]

    def read_annotations(self) -> list[Event]:
        """Return the annotations as events. Raise `InputError` if the records have gaps."""
        if b"DF Annotations" not in self._header:
            return []
        if not self.first_record.signals:
            return _convert_annotations(self._read_records(0, self.record_count), 0)
        events = []
        for start in range(0, self.record_count, self._block_records):
            # Blocks overlap by one record, so that a gap between two blocks is detected too.
            block = self._read_records(start, start + self._block_records + 1)
            if not block.is_continuous:
                raise InputError(
                    "is an EDF+ file with discontinuities; export each segment separately"
                )
            events += _convert_annotations(block, start * block.data_record_duration)
        return list({tuple(event.values()): event for event in events}.values())

    def get_start_time(self) -> str:
        """Return the time of day of the first sample, or "" if it is unset (00:00) or invalid."""
        with suppress(ValueError):
            if (start_time := self.first_record.starttime) != time.min:
                return str(start_time)
        return ""

    def _read_records(self, start: int, stop: int) -> Any:
        """Return the data records from `start` to `stop` as an edfio recording."""
        import edfio

        with self._path.open("rb") as stream:
            stream.seek(len(self._header) + start * self._record_bytes)
            records = stream.read((min(stop, self.record_count) - start) * self._record_bytes)
        parse = edfio.read_bdf if self._is_bdf else edfio.read_edf
        with warnings.catch_warnings(action="ignore"):  # The header counts all records.
            return parse(self._header + records, header_encoding="latin-1")


def has_edf_header(path: Path) -> bool:
    with path.open("rb") as stream:
        return bool(re.match(_HEADER_PATTERN, stream.read(256)))


def can_read(file: InputFile) -> bool:
    return file.kind == FileType.TEXT and has_edf_header(file.path)


def read(file: InputFile, source: TraceColumns) -> Traces:
    """Read the neural channels in microvolts, and the annotations as events."""
    notes: list[str] = []
    with wrap_library_errors():
        edf = EdfFile(file.path)
        if not (signals := edf.first_record.signals):
            raise TracesNotFoundError(
                "is an EDF file of annotations, such as a hypnogram, with no signals; give it in "
                "`behaviour`"
            )
        channels = [_describe_signal(signal) for signal in signals]
        indices = select_channels(channels, source, notes)
        traces = read_channels(
            "EDF",
            [channels[index] for index in indices],
            edf.record_count * signals[indices[0]].samples_per_data_record,
            lambda start, stop: edf.read_samples(indices, start, stop),
            source,
            notes,
        )
        events = edf.read_annotations()
        if start_time := edf.get_start_time():
            traces.inferred_metadata[START_TIME_KEY] = start_time
    add_annotations(traces, events, source.state_variable)
    return traces


def _describe_signal(signal: Any) -> Channel:
    is_calibrated = False
    with suppress(ValueError):  # A range may be blank.
        is_calibrated = (
            signal.physical_min != signal.physical_max and signal.digital_min != signal.digital_max
        )
    return Channel(
        signal.label,
        signal.physical_dimension.lstrip("Â"),  # the first UTF-8 byte of µ, as Latin-1
        signal.sampling_frequency,
        is_neural=bool(_NEURAL_LABEL_PATTERN.match(signal.label)),
        is_auxiliary=bool(AUXILIARY_LABEL_PATTERN.match(signal.label)),
        is_calibrated=is_calibrated,
    )


def _convert_annotations(block: Any, offset_s: float) -> list[Event]:
    """Convert the annotations of `block`, timed from its first record at `offset_s`."""
    events = []
    for annotation in block.annotations:
        start_s = round(annotation.onset + offset_s, 9)
        events.append(make_event(annotation.text, start_s, start_s + (annotation.duration or 0)))
    return events
