"""Posture as tangent angles along the body, and its principal modes (Stephens et al. 2008)."""

from typing import NamedTuple

import numpy as np

from dynacomp.behaviour.curves import CHUNK_FRAMES, resample_centerlines
from dynacomp.errors import InputError

LEADING_MODE_COUNT = 6


class Eigenworms(NamedTuple):
    """The principal modes of posture, in order of decreasing variance.

    Attributes
    ----------
    basis : ndarray, shape (n_modes, n_angles)
        Orthonormal modes, one per row.
    variance : ndarray, shape (n_modes,)
        The variance of the tangent angles along each mode, in rad².

    Examples
    --------
    >>> eigenworms = fit_eigenworms(np.random.default_rng(0).normal(size=(100, 5)))
    >>> eigenworms.basis.shape, eigenworms.variance.shape
    ((5, 5), (5,))
    """

    basis: np.ndarray
    variance: np.ndarray


def tangent_angles(points: np.ndarray, n_angles: int = 100) -> np.ndarray:
    """Compute the tangent angle along each centerline, relative to the frame's mean angle.

    Parameters
    ----------
    points : ndarray, shape (n_frames, n_points, 2)
        Centerlines as x and y in any unit, NaN in missing frames. They are resampled at equal arc
        length unless `n_points` is already `n_angles + 1`.
    n_angles : int, default 100
        The number of angles per frame.

    Returns
    -------
    ndarray, shape (n_frames, n_angles)
        Angles in radians, unwrapped along the body, NaN in missing frames.

    Examples
    --------
    >>> right_angle = np.array([[[0.0, 0.0], [1.0, 0.0], [1.0, 1.0]]])
    >>> np.degrees(tangent_angles(right_angle, n_angles=2))
    array([[-45.,  45.]])
    """
    angles = np.empty((len(points), n_angles))
    for start in range(0, len(points), CHUNK_FRAMES):
        chunk = points[start : start + CHUNK_FRAMES]
        if chunk.shape[1] != n_angles + 1:
            chunk = resample_centerlines(chunk, n_angles + 1)
        tangent = np.diff(chunk, axis=1)
        unwrapped = np.unwrap(np.arctan2(tangent[..., 1], tangent[..., 0]), axis=1)
        angles[start : start + CHUNK_FRAMES] = unwrapped - unwrapped.mean(axis=1, keepdims=True)
    return angles


def fit_eigenworms(angles: np.ndarray) -> Eigenworms:
    """Compute the eigenvectors of the covariance of tangent angles.

    Parameters
    ----------
    angles : ndarray, shape (n_frames, n_angles)
        Radians, as from `tangent_angles`. Frames that contain NaN are ignored.

    Returns
    -------
    Eigenworms
        `basis`, shape (n_angles, n_angles), with each row's largest entry positive, and `variance`,
        shape (n_angles,), in rad².

    Raises
    ------
    InputError
        If fewer than two frames are finite.

    Examples
    --------
    >>> basis, variance = fit_eigenworms(np.outer([-1.0, 0.0, 1.0], [0.6, 0.8]))
    >>> basis[0].round(2), variance.round(2)
    (array([0.6, 0.8]), array([1., 0.]))
    """
    finite_angles = angles[np.isfinite(angles).all(axis=1)]
    if len(finite_angles) < 2:
        raise InputError(
            f"`angles` has a centerline in {len(finite_angles)} of {len(angles)} frames; give at "
            "least 2"
        )
    variance, eigenvectors = np.linalg.eigh(np.cov(finite_angles, rowvar=False))
    basis = eigenvectors.T[::-1]
    largest_entries = np.take_along_axis(basis, np.abs(basis).argmax(axis=1)[:, None], axis=1)
    return Eigenworms(basis * np.sign(largest_entries), np.maximum(variance[::-1], 0))


def project_angles(angles: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return the (frame, mode) amplitudes of `angles` on a (mode, angle) `basis`."""
    return angles @ basis.T


def find_turn_mode(basis: np.ndarray) -> int:
    """Return the index of the leading mode of `basis` that is closest to a C shape.

    The angle of that shape crosses zero once. Its rank differs between bases.
    """
    leading_modes = basis[:LEADING_MODE_COUNT]
    c_shape = np.cos(np.linspace(0, np.pi, basis.shape[1]))
    return int(np.argmax(np.abs(leading_modes @ c_shape) / np.linalg.norm(leading_modes, axis=1)))


def compute_bend(angles: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return the amplitude of the turn mode in radians RMS, independent of the angle count."""
    mode = basis[find_turn_mode(basis)]
    return angles @ mode / (np.linalg.norm(mode) * np.sqrt(len(mode)))
