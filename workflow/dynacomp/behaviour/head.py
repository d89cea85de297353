"""Orient centerlines from head to tail."""

import numpy as np

from dynacomp.behaviour.body_wave import estimate_wave_shift
from dynacomp.behaviour.curves import compute_segment_lengths, has_centerline, resample_centerlines
from dynacomp.core.timestamps import find_valid_runs, split_at_breaks
from dynacomp.errors import InputError

_POINT_COUNT = 21
_MAX_DISTANCE_RATIO = 0.5  # distance to the nearer of two candidates over that to the farther
_MAX_GAP_S = 0.5
_MAX_TIP_DISTANCE = 0.25  # body lengths
_MIN_SIMILARITY = 0.5  # cosine similarity
_MAX_REVERSAL_S = 10.0


def head_first(
    time: np.ndarray,
    points: np.ndarray,
    head: np.ndarray | None = None,
    looks: np.ndarray | None = None,
) -> np.ndarray:
    """Orient every centerline so that its first point is the head.

    Consecutive frames whose centerlines clearly match form a tracklet, which is oriented as a
    whole. The first conclusive cue decides: the marked `head`; the similarity of the tracklet's
    `looks` to those of the others; or the direction of the body wave, since worms mostly crawl
    forward. The wave is ignored in a tracklet short enough to be a single reversal.

    Parameters
    ----------
    time : ndarray, shape (n_frames,)
        Frame times in seconds.
    points : ndarray, shape (n_frames, n_points, 2)
        Centerlines as x and y, starting at either end, NaN in missing frames.
    head : ndarray, shape (n_frames, 2), optional
        Marked head positions in the units of `points`, NaN in unmarked frames.
    looks : ndarray, shape (n_frames, n_points, n_features), optional
        Appearance features along the body, such as width and brightness.

    Returns
    -------
    ndarray, shape (n_frames, n_points, 2)
        The oriented centerlines, NaN in tracklets where no cue is conclusive.

    Raises
    ------
    InputError
        If most positions in `head` are not near an end of the centerline.

    Examples
    --------
    >>> line = np.column_stack([np.arange(5.0), np.zeros(5)])
    >>> head = np.array([[4.0, 0.0], [4.0, 0.0]])
    >>> head_first(np.array([0.0, 0.1]), np.stack([line, line[::-1]]), head)[:, 0]
    array([[4., 0.],
           [4., 0.]])
    """
    needs_flip, tracklets = _link_tracklets(time, points)
    if not tracklets:
        return points
    body = _flip_frames(resample_centerlines(points, _POINT_COUNT), needs_flip)
    wave_shifts = np.array([estimate_wave_shift(body[tracklet]).sum() for tracklet in tracklets])
    durations = np.array([np.ptp(time[tracklet]) for tracklet in tracklets])
    orientations = np.sign(wave_shifts) * (durations >= min(_MAX_REVERSAL_S, durations.max()))
    orientations[durations.argmax()] = orientations[durations.argmax()] or 1
    mark_signs = (
        np.zeros(len(tracklets)) if head is None else _orient_by_marks(body, head, tracklets)
    )
    if looks is not None:
        appearance_signs = _orient_by_appearance(
            _flip_frames(looks, needs_flip),
            tracklets,
            mark_signs if mark_signs.any() else wave_shifts,
        )
        orientations = np.where(appearance_signs, appearance_signs, orientations)
    orientations = np.where(mark_signs, mark_signs, orientations)

    is_oriented = np.zeros(len(points), bool)
    for tracklet, sign in zip(tracklets, orientations, strict=True):
        needs_flip[tracklet] ^= sign < 0
        is_oriented[tracklet] = sign != 0
    result = _flip_frames(points, needs_flip)
    result[~is_oriented] = np.nan
    return result


def _link_tracklets(time: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return a mask of frames to flip to match their predecessor, and each tracklet's frames."""
    body = resample_centerlines(points, _POINT_COUNT)
    body -= body.mean(axis=1, keepdims=True)
    needs_flip, tracklets = np.zeros(len(points), bool), []
    for run in find_valid_runs(time, has_centerline(body), _MAX_GAP_S):
        direct_distance = np.linalg.norm(body[run[1:]] - body[run[:-1]], axis=2).mean(axis=1)
        flipped_distance = np.linalg.norm(body[run[1:]] - body[run[:-1], ::-1], axis=2).mean(axis=1)
        needs_flip[run[1:]] = np.cumsum(flipped_distance < direct_distance) % 2 == 1
        tracklets += split_at_breaks(
            run,
            np.minimum(direct_distance, flipped_distance)
            > _MAX_DISTANCE_RATIO * np.maximum(direct_distance, flipped_distance),
        )
    return needs_flip, tracklets


def _orient_by_marks(body: np.ndarray, head: np.ndarray, tracklets: list[np.ndarray]) -> np.ndarray:
    """Return per tracklet 1 or -1 if most `head` marks are at its first or last point, else 0."""
    first_distance, last_distance = np.linalg.norm(body[:, [0, -1]] - head[:, None], axis=2).T
    is_at_tip = np.minimum(
        first_distance, last_distance
    ) < _MAX_TIP_DISTANCE * compute_segment_lengths(body).sum(axis=1)
    if is_at_tip.sum() < (marked_count := np.isfinite(first_distance).sum()) / 2:
        raise InputError(
            f"the marked head is at an end of the centerline in only {is_at_tip.sum()} of "
            f"{marked_count} frames; the marks in `head` or `sleap` must be in the pixels of the "
            "same video"
        )
    is_unambiguous = is_at_tip & (
        np.minimum(first_distance, last_distance)
        < _MAX_DISTANCE_RATIO * np.maximum(first_distance, last_distance)
    )
    votes = np.where(is_unambiguous, np.sign(last_distance - first_distance), 0)
    return np.sign([votes[tracklet].sum() for tracklet in tracklets])


def _orient_by_appearance(
    appearance: np.ndarray, tracklets: list[np.ndarray], evidence: np.ndarray
) -> np.ndarray:
    """Return per tracklet 1 or -1 from its head-tail asymmetry in `appearance`, or 0 if unclear.

    Flipping a tracklet negates its asymmetry, so the first principal axis over tracklets is the
    head-tail axis whatever their orientations. Their pooled `evidence` fixes its sign.
    """
    asymmetry = appearance - appearance[:, ::-1]
    asymmetry /= np.nanstd(asymmetry, axis=(0, 1)) + 1e-12
    means = np.nan_to_num([asymmetry[tracklet].mean(axis=0).ravel() for tracklet in tracklets])
    frame_counts = np.array([len(tracklet) for tracklet in tracklets])[:, None]
    axis = np.linalg.svd(means * np.sqrt(frame_counts), full_matrices=False).Vh[0]
    aligned = np.sign(means @ axis)[:, None] * frame_counts * means
    other_sums = aligned.sum(axis=0) - aligned  # leave-one-out sum
    norms = np.linalg.norm(means, axis=1) * np.linalg.norm(other_sums, axis=1)
    similarity = (means * other_sums).sum(axis=1) / (norms + 1e-12)
    signs = np.sign(similarity) * (np.abs(similarity) > _MIN_SIMILARITY)
    evidence_fraction = np.abs(signs) @ np.abs(evidence) / (np.abs(evidence).sum() + 1e-12)
    return signs * np.sign(signs @ evidence) * (evidence_fraction > 0.5)


def _flip_frames(values: np.ndarray, needs_flip: np.ndarray) -> np.ndarray:
    return np.where(needs_flip[:, None, None], values[:, ::-1], values)
