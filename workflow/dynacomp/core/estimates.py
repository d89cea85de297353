"""One recording's estimate of one measure in one state, with what is needed to challenge it."""

from dataclasses import dataclass, field
from math import nan
from typing import Any, NamedTuple, Self

from dynacomp.core.scores import ScoreName

FOLD_COUNT = 6  # blocks of time, which the jackknife leaves out in turn
MAX_REMOVED_SOURCES = 10
_RANK_FRACTION = 0.4  # of the channels; too high a rank adds variance but no bias
# Positive measures whose errors grow with their value, so they are averaged and tested as logs.
LOG_SCALE_MEASURES = (ScoreName.DIMENSION, ScoreName.MEMORY_TIME)
WHOLE_RECORDING = ""  # the `state` of an estimate from every frame, which compares conditions


def count_resolvable_sources(channel_count: int) -> int:
    """More sources than this are underestimated. The predictor has one component more."""
    return int(_RANK_FRACTION * channel_count)


class Curve(NamedTuple):
    """A measure after removing 0, 1, 2, ... sources; NaN once too little signal is left."""

    values: list[float]
    standard_errors: list[float]


@dataclass(frozen=True)
class StateEstimate:
    """If `note` is not empty, there is no estimate, and it says why."""

    state: str
    measure: str
    duration_s: float  # the time in the bouts that were used
    bout_count: int
    channel_count: int
    note: str
    reference_count: int = 0  # the signals that were regressed out
    leading: Curve = field(default_factory=lambda: Curve([nan], [nan]))  # its largest sources first
    # By another state of the recording: without the source in which the two differ most.
    differing: dict[str, Curve] = field(default_factory=dict)
    subsets: list[tuple[int, float]] = field(default_factory=list)  # (channel count, value)
    # Of dimension: the factor by which it falls if delayed copies of a source count once.
    in_phase_fraction: float = 1.0
    # Of forecast gain: the model's `noise_ratio`, and the gain less the least predictable source.
    noise_ratio: float = nan
    undiluted: float = nan

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """Invert `vars`, after a round trip through JSON."""
        curves: dict[str, Any] = {
            "leading": Curve(*fields["leading"]),
            "differing": {state: Curve(*curve) for state, curve in fields["differing"].items()},
        }
        return cls(**fields | curves)
