"""From each recording's state estimates to one value per animal: the values that are tested."""

from collections.abc import Sequence
from math import isnan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dynacomp.analysis.samples import Sample, describe_trace_kind
from dynacomp.core.estimates import WHOLE_RECORDING, Curve, StateEstimate
from dynacomp.core.metadata import TraceMetadata
from dynacomp.core.scores import ScoreName
from dynacomp.core.tables import TABLE_COLUMNS

_MAX_RELATIVE_ERROR = 0.5  # an estimate with a larger standard error is mostly noise


class EstimatedRecording(NamedTuple):
    """What the verdict needs of one recording."""

    row: dict[str, Any]  # the sheet's `IDENTITY_COLUMNS`
    metadata: TraceMetadata
    estimates: Sequence[StateEstimate]


class SideKey(NamedTuple):
    """One side of a contrast, in one measure. `level` says if `state` is a state or a condition."""

    indicator: str
    group: str
    level: str
    state: str
    measure: str


class AnimalEstimate:
    """One animal's estimates on one side, averaged over its recordings by duration."""

    def __init__(self, parts: Sequence[tuple[EstimatedRecording, StateEstimate]]) -> None:
        usable = [(recording, estimate) for recording, estimate in parts if not estimate.note]
        self.recordings = [recording for recording, _ in usable or parts]
        self.estimates = [estimate for _, estimate in usable or parts]
        self.note = "" if usable else self.estimates[0].note
        self.duration_s = sum(estimate.duration_s for estimate in self.estimates)
        self.bout_count = sum(estimate.bout_count for estimate in self.estimates)
        self.channel_count = min(estimate.channel_count for estimate in self.estimates)
        durations = np.array([estimate.duration_s for estimate in self.estimates])
        self._weights = durations / (self.duration_s or 1)
        self.value = self._weights @ [estimate.leading.values[0] for estimate in self.estimates]
        self.standard_error = self.compute_error()

    def remove_sources(self, count: int, is_higher: bool, other_state: str | None = None) -> float:
        """Return the value without `count` sources, chosen against the claim that it `is_higher`.

        A recording that also holds `other_state` loses the one source in which the two differ
        most. Any other takes the worst case.
        """
        values = []
        for estimate in self.estimates:
            leading = estimate.leading.values[: count + 1]
            known = [value for value in leading if not isnan(value)]
            lowest = min(known) if len(known) == len(leading) else min([0.0, *known])
            if other_state in estimate.differing:
                values.append(_get_remainder(estimate.differing[other_state], is_higher))
            elif not is_higher:
                values.append(max(known))
            elif estimate.measure == ScoreName.DIMENSION:
                # By Cauchy-Schwarz, one source adds at most 1 to a participation ratio.
                values.append(min(lowest, leading[0] - count))
            else:
                values.append(lowest)
        return self._weights @ values

    def remove_leading_source(self, is_higher: bool) -> float:
        """Return the value without this side's largest source, if what remains is measurable."""
        max_error = np.inf if is_higher else _MAX_RELATIVE_ERROR
        curves = (estimate.leading for estimate in self.estimates)
        return self._weights @ [_get_remainder(curve, is_higher, max_error) for curve in curves]

    def merge_delayed_copies(self) -> float:
        """Return the value if a source counts once, whatever its delay in each channel."""
        return self._weights @ [x.leading.values[0] * x.in_phase_fraction for x in self.estimates]

    def get_undiluted_value(self) -> float:
        """Return the forecast gain without a source, such as an artefact, that dilutes it."""
        return self._weights @ [estimate.undiluted for estimate in self.estimates]

    def compute_error(self, other_state: str | None = None) -> float:
        """Return the jackknife's standard error: the larger with and without a differing source."""
        errors = []
        for estimate in self.estimates:
            error = estimate.leading.standard_errors[0]
            if other_state in estimate.differing:
                curve = estimate.differing[other_state]
                error = np.fmax(error, curve.values[0] * curve.standard_errors[1] / curve.values[1])
            errors.append(error)
        return float(np.linalg.norm(self._weights * errors))

    def compute_subset_factor(self, channel_count: float) -> float:
        """Return the fraction of the value, at most 1, that `channel_count` channels would show."""
        values = []
        for estimate in self.estimates:
            points = [*estimate.subsets, (estimate.channel_count, estimate.leading.values[0])]
            values.append(np.exp(np.interp(np.log(channel_count), *np.log(points).T)))
        return min(1.0, self._weights @ values / self.value)

    def describe_traces(self) -> str:
        kinds = {
            describe_trace_kind(metadata.trace_kind, metadata.units, row["simulated"])
            for row, metadata, _ in self.recordings
        }
        return " + ".join(sorted(kinds))


type Side = dict[str, AnimalEstimate]  # by animal, sorted


def collect_sides(recordings: Sequence[EstimatedRecording]) -> dict[SideKey, Side]:
    """Group the estimates of `recordings` by side and animal, including those without a value."""
    parts: dict[SideKey, dict[str, list[tuple[EstimatedRecording, StateEstimate]]]] = {}
    for recording in sorted(recordings, key=lambda item: item.row["recording"]):
        row = recording.row
        for estimate in recording.estimates:
            is_whole = estimate.state == WHOLE_RECORDING
            level, label = (
                ("condition", row["condition"]) if is_whole else ("state", estimate.state)
            )
            if label:
                key = SideKey(row["indicator"], row["group"], level, label, estimate.measure)
                parts.setdefault(key, {}).setdefault(row["animal"], []).append(
                    (recording, estimate)
                )
    return {
        key: {animal: AnimalEstimate(animals[animal]) for animal in sorted(animals)}
        for key, animals in sorted(parts.items())
    }


def build_sample(side: Side) -> Sample:
    """Return the sample of the animals in `side` that have a value."""
    values = pd.Series({animal: estimate.value for animal, estimate in side.items()}, dtype=float)
    sample = Sample.from_values(values)
    estimates = [side[animal] for animal in sample.animal]
    names = [frozenset(item.row["recording"] for item in each.recordings) for each in estimates]
    return sample._replace(
        trace_kind=np.array([estimate.describe_traces() for estimate in estimates]),
        recordings=np.array(names),
        rate_hz=np.array([estimate.recordings[0].metadata.rate_hz for estimate in estimates]),
    )


def tabulate_state_estimates(sides: dict[SideKey, Side]) -> pd.DataFrame:
    """Return one row per animal, measure and state or compared condition."""
    rows = [
        key._asdict()
        | {"animal": animal, "n_bouts": estimate.bout_count}
        | {
            name: getattr(estimate, name)
            for name in ("value", "standard_error", "duration_s", "note")
        }
        for key, side in sides.items()
        if key.level == "state" or not _repeats_states(key, sides)
        for animal, estimate in side.items()
    ]
    return pd.DataFrame(rows, columns=TABLE_COLUMNS["state_estimates"])


def _repeats_states(key: SideKey, sides: dict[SideKey, Side]) -> bool:
    """Whether every condition is also a state, so that no contrast of conditions is made."""
    return all(other._replace(level="state") in sides for other in sides if other[:3] == key[:3])


def _get_remainder(curve: Curve, is_higher: bool, max_relative_error: float = np.inf) -> float:
    """The value less one source. A side with no signal left is not higher, and hides no source."""
    value, remainder = curve.values[:2]
    if isnan(remainder):
        return 0 if is_higher else value
    relative_error = 1 if isnan(error := curve.standard_errors[1]) else error / remainder
    return value if relative_error > max_relative_error else remainder
