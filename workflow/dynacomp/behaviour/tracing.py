"""Extract centerlines from images, one frame at a time (Li et al., section VIII.9)."""

from array import array
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from dynacomp.behaviour.curves import compute_segment_lengths
from dynacomp.behaviour.segmentation import segment_by_threshold
from dynacomp.behaviour.skeleton import (
    CENTERLINE_POINT_COUNT,
    NoCenterlineError,
    extract_centerline,
)

LENGTH_TOLERANCE = 0.15
_TARGET_WIDTH_PX = 8  # a wider worm takes longer and is traced no more accurately
_CALIBRATION_FRAMES = 9


class CenterlineResult(NamedTuple):
    """The centerlines that `trace` extracts. Rejected frames hold NaN.

    Attributes
    ----------
    points : ndarray, shape (n_frames, 49, 2)
        x and y in pixels, starting at either end of the body.
    looks : ndarray, shape (n_frames, 49, 2)
        The body's width in pixels, and its brightness, at each point.
    reason : ndarray of str, shape (n_frames,)
        Why each frame was rejected, or "".

    Examples
    --------
    >>> trace([np.zeros((40, 40))]).reason.tolist()
    ['no worm']
    """

    points: np.ndarray
    looks: np.ndarray
    reason: np.ndarray


def trace(
    frames: Iterable[np.ndarray],
    segment: Callable[[np.ndarray], np.ndarray] = segment_by_threshold,
    binning: int | None = None,
) -> CenterlineResult:
    """Extract the worm's centerline from each image, holding one image in memory at a time.

    A centerline whose length differs from the median by more than 15% crosses a coil or includes
    another object, and is rejected.

    Parameters
    ----------
    frames : iterable of ndarray, shape (n_rows, n_columns)
        Greyscale images or binary masks.
    segment : callable, optional
        Maps a binned image to a boolean mask of the worm. The default is a threshold.
    binning : int, optional
        The side, in pixels, of the squares that are averaged before segmentation. By default it is
        chosen from the worm's width in the first frames.

    Returns
    -------
    CenterlineResult
        Points and widths in the pixels of the original images, and the reason for each rejection.

    Examples
    --------
    >>> image = np.zeros((60, 120))
    >>> image[27:33, 20:100] = 1
    >>> result = trace([image])
    >>> result.points.shape, result.reason.tolist()
    ((1, 49, 2), [''])
    """
    buffer, reasons, widths = array("f"), [], []
    for image in frames:
        try:
            frame_values, reason = _trace_frame(image, segment, binning or 1), ""
        except NoCenterlineError as error:
            frame_values, reason = np.full((CENTERLINE_POINT_COUNT, 4), np.nan), str(error)
        buffer.frombytes(frame_values.astype(np.float32).tobytes())
        reasons.append(reason)
        if binning is None and not reason:
            widths.append(frame_values[:, 2].mean())
            binning = (
                choose_binning(np.median(widths)) if len(widths) == _CALIBRATION_FRAMES else None
            )

    all_values = np.frombuffer(buffer, np.float32).reshape(-1, CENTERLINE_POINT_COUNT, 4)
    lengths = compute_segment_lengths(all_values[..., :2]).sum(axis=1)
    median_length = np.nanmedian(lengths) if "" in reasons else np.nan
    is_outlier = np.abs(lengths / median_length - 1) > LENGTH_TOLERANCE
    all_values[is_outlier] = np.nan
    return CenterlineResult(
        all_values[..., :2],
        all_values[..., 2:],
        np.where(is_outlier, "not the usual length", reasons),
    )


def choose_binning(width_px: float) -> int:
    """Return the binning factor that reduces `width_px` to about `_TARGET_WIDTH_PX`."""
    return max(int(width_px // _TARGET_WIDTH_PX), 1)


def bin_pixels(image: np.ndarray, binning: int) -> np.ndarray:
    """Downsample `image` by averaging squares with a side of `binning` pixels."""
    image = np.asarray(image, np.float32)
    return image if binning == 1 else np.asarray(Image.fromarray(image).reduce(binning))


def _trace_frame(
    image: np.ndarray, segment: Callable[[np.ndarray], np.ndarray], binning: int
) -> np.ndarray:
    """Return x, y, width and brightness at each centerline point, shape (point, 4)."""
    image = bin_pixels(image, binning)
    points, width = extract_centerline(segment(image))
    brightness = ndimage.map_coordinates(image, points[:, ::-1].T, order=1)
    return np.column_stack([(points + 0.5) * binning - 0.5, width * binning, brightness])
