"""Typed views of the attributes of the datasets that pass between stages.

Datasets are stored as NetCDF and returned to users, so `Dataset.attrs` stays a plain dictionary.
Library code reads it with `from_dataset` and writes it with `to_attrs`.
"""

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Self, TypedDict

from dynacomp.core.systems import System

if TYPE_CHECKING:
    import xarray as xr

# Fields whose stored attribute has another name in format version 1.
_STORED_NAMES = {"inferred_metadata": "shown", "centerline_fraction": "centerline_share"}


class Event(TypedDict):
    """An instant (`stop_s` is None) or an epoch, in seconds on the recording's clock."""

    event: str
    start_s: float
    stop_s: float | None


class CameraClock(TypedDict):
    """The behaviour camera's time is `offset_s + rate * time`, as fitted to `flashes` flashes."""

    offset_s: float
    rate: float
    flashes: int
    error_s: float


@dataclass(frozen=True, kw_only=True)
class _Metadata:
    @classmethod
    def from_dataset(cls, dataset: "xr.Dataset") -> Self:
        """Read `dataset.attrs`. A missing attribute takes the field's default."""
        keys = {
            model_field.name: _STORED_NAMES.get(model_field.name, model_field.name)
            for model_field in fields(cls)
        }
        attrs = dataset.attrs
        return cls(**{name: attrs[key] for name, key in keys.items() if key in attrs})

    def to_attrs(self) -> dict[str, Any]:
        """Return the attributes to store, leaving out fields that are None."""
        return {_STORED_NAMES.get(k, k): v for k, v in vars(self).items() if v is not None}


@dataclass(frozen=True, kw_only=True)
class RecordingMetadata(_Metadata):
    """Attributes of a recording as it was read (`recordings/<name>.nc`)."""

    signal: str = "unknown"
    signal_guessed: bool = False
    system: System = "worm"
    format: str = ""
    # Values of sheet columns, and of `system`, that the file itself states.
    inferred_metadata: dict[str, Any] = field(default_factory=dict)
    source: str = ""
    notes: list[str] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    covariates: list[str] = field(default_factory=list)
    clock_origin_s: float = 0.0
    # Before any crop: the first and last time, and the frame counts without and with unusable
    # frames at the end.
    file_span_s: list[float] | None = None
    file_frames: list[int] | None = None
    # Only for movies.
    camera_clock: CameraClock | None = None
    flash_times_s: list[float] | None = None
    plane_s: float | None = None


@dataclass(frozen=True, kw_only=True)
class TraceMetadata(_Metadata):
    """Attributes of corrected traces (`traces/<name>.nc`), which their fits repeat."""

    units: str
    correction: str
    trace_kind: str
    rate_hz: float
    source: str = ""
    left_out_neurons: dict[str, str] = field(default_factory=dict)  # name to reason
    left_out_frames: list[float] = field(default_factory=list)  # times in seconds
    left_out_values: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class LabelMetadata(_Metadata):
    """Attributes of a recording's state labels (`behaviour/<name>.nc`)."""

    source: str  # labels, velocity, posture, phase or none
    origin: str  # the same in words, with the file's name
    covariates: list[str] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    centerline_fraction: float | None = None


def get_file_span(recording: "xr.Dataset") -> tuple[float, float]:
    """Return the first and last time of the recording's file, before any crop, in seconds."""
    span = RecordingMetadata.from_dataset(recording).file_span_s
    start_s, end_s = recording["time"].values[[0, -1]] if span is None else span
    return start_s, end_s


def get_file_frame_counts(recording: "xr.Dataset") -> tuple[int, int]:
    """Return the file's frame count without, then with, the unusable frames at its end."""
    counts = RecordingMetadata.from_dataset(recording).file_frames or [recording.sizes["time"]]
    return counts[0], counts[-1]
