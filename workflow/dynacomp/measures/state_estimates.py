"""Dimension and memory of each state of one recording, from all of its bouts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_opening

from dynacomp.core.estimates import (
    FOLD_COUNT,
    MAX_REMOVED_SOURCES,
    WHOLE_RECORDING,
    Curve,
    StateEstimate,
)
from dynacomp.core.scores import ScoreName
from dynacomp.measures.artefacts import regress_out_references, remove_hum
from dynacomp.measures.cross_spectra import (
    compute_cross_spectrum,
    compute_in_phase_fraction,
    subtract_white_noise,
)
from dynacomp.measures.increments import IncrementSampler, Lags, split_folds
from dynacomp.measures.shared_signal import ChannelPredictor, SharedSignal, SharedVariogram, Sources

MIN_CHANNELS = 6
_SUBSET_SIZES = (8, 16, 32, 64)
_MAX_SUBSETS = 3
_MIN_OBSERVED_FRACTION = 0.25  # of a frame's channels
_MEASURES = (ScoreName.DIMENSION, ScoreName.MEMORY_TIME)


class CleanedTraces(NamedTuple):
    """A recording without its identifiable artefacts, divided into bouts."""

    values: np.ndarray  # (time, channel), with NaN where missing
    runs: list[slice]  # the stretches without a gap or a dropout
    bouts: dict[str, list[slice]]  # by state, which is "" where there is no label
    rate_hz: float
    lags: Lags
    reference_count: int  # the signals that were regressed out


class _Curves(NamedTuple):
    """The fields of `StateEstimate` with the same names."""

    leading: Curve
    differing: dict[str, Curve]


def clean_traces(
    values: np.ndarray,
    states: np.ndarray,
    runs: Sequence[slice],
    rate_hz: float,
    lags: Lags,
    references: np.ndarray | None = None,
    overwrite: bool = False,
) -> CleanedTraces:
    """Remove mains hum and the `references` (time, signal) from `values`, or from a copy.

    `states` has a label per frame, and `runs` are the stretches without a gap. No copy is made
    if `overwrite` is true.
    """
    values = values.astype(np.result_type(values, np.float32), copy=not overwrite)
    reference_count = 0
    if references is not None:
        reference_count = int((np.fmax.reduce(references) > np.fmin.reduce(references)).sum())
        for state_bouts in find_bouts(states, runs).values():
            regress_out_references(values, references, state_bouts, lags.dimension)
    runs = _split_at_dropouts(values, runs, lags.dimension)
    remove_hum(values, runs, rate_hz)
    return CleanedTraces(values, runs, find_bouts(states, runs), rate_hz, lags, reference_count)


def estimate_states(traces: CleanedTraces, includes_whole: bool = False) -> list[StateEstimate]:
    """Estimate each measure in each state of `traces`, and if asked in the `WHOLE_RECORDING`."""
    sampler = IncrementSampler(traces.values, traces.lags)
    bouts = {state: state_bouts for state, state_bouts in traces.bouts.items() if state}
    all_bouts = [bout for state_bouts in traces.bouts.values() for bout in state_bouts]
    whole = {WHOLE_RECORDING: sorted(all_bouts, key=lambda bout: bout.start)}
    return [
        replace(estimate, reference_count=traces.reference_count)
        for labelled_bouts in ([bouts, whole] if includes_whole else [bouts])
        for estimate in _estimate_together(sampler, labelled_bouts, traces.rate_hz)
    ]


def find_bouts(states: np.ndarray, runs: Sequence[slice]) -> dict[str, list[slice]]:
    """Split `runs` wherever the state changes, and group the pieces by state."""
    bouts: dict[str, list[slice]] = {}
    for run in runs:
        changes = run.start + 1 + np.flatnonzero(states[run][1:] != states[run][:-1])
        for start, stop in pairwise([run.start, *changes.tolist(), run.stop]):
            bouts.setdefault(str(states[start]), []).append(slice(start, stop))
    return dict(sorted(bouts.items()))


def _split_at_dropouts(values: np.ndarray, runs: Sequence[slice], min_frames: int) -> list[slice]:
    """Cut out of `runs` each stretch of `min_frames` or more in which most values are NaN."""
    observed_counts = np.isfinite(values).sum(axis=1, dtype=np.int32)
    is_missing = observed_counts < _MIN_OBSERVED_FRACTION * values.shape[1]
    if not is_missing.any():
        return list(runs)
    is_dropout = binary_opening(is_missing, np.ones(min_frames))
    return find_bouts(is_dropout, runs).get(str(False), [])


def _estimate_together(
    sampler: IncrementSampler, bouts: Mapping[str, list[slice]], rate_hz: float
) -> Iterator[StateEstimate]:
    """Estimate the states in `bouts` with one predictor, so that its errors affect all alike."""
    templates = {
        (state, measure): _check_data(sampler, state, measure, state_bouts, rate_hz)
        for state, state_bouts in bouts.items()
        for measure in _MEASURES
    }
    folds = {
        state: split_folds(state_bouts, sampler.lags)
        for state, state_bouts in bouts.items()
        if not templates[state, ScoreName.DIMENSION].note
    }
    parts = subtract_white_noise(
        {state: compute_cross_spectrum(sampler, folds[state]) for state in folds}
    )
    covariances = {state: in_phase for state, (in_phase, _) in parts.items()}
    signals = _find_shared_signals(covariances)
    differing_sources: dict[str, dict[str, np.ndarray]] = {state: {} for state in signals}
    for a, b in combinations(signals, 2):
        source = signals[a].find_differing_source(signals[b])
        differing_sources[a][b] = differing_sources[b][a] = source
    lags_s = np.array(sampler.lags.memory) / rate_hz
    curves = {}
    for state, signal in signals.items():
        variogram = SharedVariogram(sampler.compute_variogram(folds[state]), signal.predictor)
        curves[state] = _compute_curves(signal, variogram, differing_sources[state], lags_s)
    subsets = _estimate_channel_subsets({state: covariances[state] for state in signals})
    for (state, measure), template in templates.items():
        if template.note or templates[state, ScoreName.DIMENSION].note:
            yield replace(
                template, note=template.note or templates[state, ScoreName.DIMENSION].note
            )
        elif state not in signals or np.isnan(curves[state][measure].leading.standard_errors[0]):
            yield replace(template, note="no signal shared by the channels stands out of the noise")
        else:
            leading, differing = curves[state][measure]
            estimate = replace(template, leading=leading, differing=differing)
            if measure == ScoreName.DIMENSION:
                fraction = compute_in_phase_fraction(*parts[state])
                estimate = replace(estimate, subsets=subsets[state], in_phase_fraction=fraction)
            yield estimate


def _compute_curves(
    signal: SharedSignal,
    variogram: SharedVariogram,
    differing_sources: Mapping[str, np.ndarray],
    lags_s: np.ndarray,
) -> dict[ScoreName, _Curves]:
    """Estimate each measure without the leading sources, and without each differing source."""
    # Little of the signal would be left after more sources than this.
    count = int(min(MAX_REMOVED_SOURCES, np.nan_to_num(np.exp(signal.log_dimension)) + 1))
    leading_sources = signal.find_leading_sources(count)
    sources = Sources.combine(leading_sources, differing_sources.values())
    estimates = signal.estimate_dimension(sources), variogram.estimate_memory(sources, lags_s)
    stop = 1 + leading_sources.shape[-1]
    curves = {}
    for measure, logarithms in zip(_MEASURES, estimates, strict=True):
        if stop > signal.predictor.components.shape[-1]:
            logarithms[stop - 1] = np.nan  # without every component, only rounding error is left
        values, errors = _summarize(logarithms)
        differing = {
            state: Curve([values[0], values[index]], [errors[0], errors[index]])
            for index, state in enumerate(differing_sources, stop)
        }
        curves[measure] = _Curves(Curve(values[:stop], errors[:stop]), differing)
    return curves


def _check_data(
    sampler: IncrementSampler, state: str, measure: ScoreName, bouts: list[slice], rate_hz: float
) -> StateEstimate:
    """Return an estimate without values, whose `note` says what is lacking, if anything."""
    lags = sampler.lags
    span = lags.dimension + 1 if measure == ScoreName.DIMENSION else lags.memory[-1]
    usable_bouts = [bout for bout in bouts if bout.stop - bout.start > lags.transient + span]
    frame_count = sum(bout.stop - bout.start - lags.transient for bout in usable_bouts)
    # Each fold loses a span at its end, and must keep enough increments to average.
    min_count = FOLD_COUNT * (lags.dimension + 4)
    shortfall = min_count - (frame_count - span * len(usable_bouts))
    note = ""
    if sampler.channel_count < MIN_CHANNELS:
        note = f"needs {MIN_CHANNELS} varying channels, and has {sampler.channel_count}"
    elif shortfall > 0:
        note = (
            f"needs at least {shortfall / rate_hz:.3g} s more, in bouts longer than "
            f"{(lags.transient + span) / rate_hz:.3g} s"
        )
    return StateEstimate(
        state, measure.value, frame_count / rate_hz, len(usable_bouts), sampler.channel_count, note
    )


def _find_shared_signals(covariances: Mapping[str, np.ndarray]) -> dict[str, SharedSignal]:
    varying = {state: matrices for state, matrices in covariances.items() if matrices.any()}
    if not varying:
        return {}
    predictor = ChannelPredictor(varying.values())
    signals = {state: SharedSignal(matrices, predictor) for state, matrices in varying.items()}
    return {state: signal for state, signal in signals.items() if signal.is_detected()}


def _estimate_channel_subsets(
    covariances: Mapping[str, np.ndarray],
) -> dict[str, list[tuple[int, float]]]:
    """Return each state's (channel count, dimension) in random subsets of its channels."""
    curves: dict[str, list[tuple[int, float]]] = {state: [] for state in covariances}
    channel_count = max((matrices.shape[-1] for matrices in covariances.values()), default=0)
    order = np.random.default_rng(0).permutation(channel_count)
    for size in (size for size in _SUBSET_SIZES if size < channel_count):
        logarithms: dict[str, list[float]] = {}
        for channels in order[: channel_count // size * size].reshape(-1, size)[:_MAX_SUBSETS]:
            subset = {
                state: matrices[:, channels][:, :, channels]
                for state, matrices in covariances.items()
            }
            for state, signal in _find_shared_signals(subset).items():
                if np.isfinite(signal.log_dimension):
                    logarithms.setdefault(state, []).append(signal.log_dimension)
        for state, state_logarithms in logarithms.items():
            curves[state].append((size, float(np.exp(np.mean(state_logarithms)))))
    return curves


def _summarize(logarithms: np.ndarray) -> Curve:
    """Convert (source, replicate) `logarithms` to values with jackknife standard errors."""
    values = np.exp(logarithms[:, 0])
    relative_errors = np.sqrt((FOLD_COUNT - 1) * logarithms[:, 1:].var(axis=1))
    return Curve(values.tolist(), (values * relative_errors).tolist())
