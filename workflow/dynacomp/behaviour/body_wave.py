"""The bending wave that travels along a crawling worm, towards its trailing end."""

import numpy as np

from dynacomp.behaviour.curves import resample_centerlines
from dynacomp.behaviour.eigenworms import tangent_angles

_ANGLE_COUNT = 20


def estimate_wave_shift(points: np.ndarray) -> np.ndarray:
    """Return the wave's shift between successive frames, in body lengths from the first point.

    A shift by d changes the tangent angle by -d times the curvature; d is the least-squares
    solution. It is positive for a head-first worm that crawls forward.
    """
    angles = tangent_angles(resample_centerlines(points, _ANGLE_COUNT + 1), _ANGLE_COUNT)
    curvature = np.gradient((angles[1:] + angles[:-1]) / 2, 1 / _ANGLE_COUNT, axis=1)
    curvature -= curvature.mean(axis=1, keepdims=True)
    return -(np.diff(angles, axis=0) * curvature).sum(axis=1) / ((curvature**2).sum(axis=1) + 1.0)
