"""Centerlines as (frame, point, 2) arrays of x and y, with NaN where a frame is missing."""

import numpy as np

CHUNK_FRAMES = 4096  # frames per chunk, which bounds memory use on long tracks


def compute_segment_lengths(points: np.ndarray) -> np.ndarray:
    """Return the distances between consecutive `points` of each centerline."""
    return np.linalg.norm(np.diff(points, axis=-2), axis=-1)


def has_centerline(points: np.ndarray) -> np.ndarray:
    """Return a boolean per frame: whether all of its `points` are finite."""
    return np.isfinite(points).all(axis=(1, 2))


def resample_centerlines(points: np.ndarray, point_count: int) -> np.ndarray:
    """Resample each centerline to `point_count` points at equal arc length, including both ends."""
    result = np.full((len(points), point_count, 2), np.nan)
    for start in range(0, len(points), CHUNK_FRAMES):
        arc_length = np.pad(
            np.cumsum(compute_segment_lengths(points[start : start + CHUNK_FRAMES]), axis=1),
            ((0, 0), (1, 0)),
        )
        valid_frames = np.flatnonzero(np.isfinite(arc_length[:, -1]) & (arc_length[:, -1] > 0))
        if valid_frames.size:
            # Offset each frame's arc length, so that one call to `np.interp` covers all frames.
            offset = 2.0 * valid_frames[:, None]
            source_positions = (
                arc_length[valid_frames] / arc_length[valid_frames, -1:] + offset
            ).ravel()
            target_positions = np.linspace(0, 1, point_count) + offset
            for axis in (0, 1):
                values = points[start + valid_frames, :, axis].ravel()
                result[start + valid_frames, :, axis] = np.interp(
                    target_positions, source_positions, values
                )
    return result
