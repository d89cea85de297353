"""Align the latent paths of one recording's windows on shared axes.

Each window has its own model and latent axes, but all decode into the same channels. The shared
axes are the principal axes of all decoded paths together. No window is a reference for the next, so
no error accumulates along the recording.
"""

from collections.abc import Iterable

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.sparse.linalg import svds

from dynacomp.reconstruction.block import divide_or_zero


def align_paths(
    latent: Iterable[ArrayLike], decoder: Iterable[ArrayLike], centre: Iterable[ArrayLike]
) -> xr.Dataset:
    """Align fits whose reconstruction of each window is `latent @ decoder + centre`.

    `latent` is (window, time, latent), `decoder` (window, latent, channel) and `centre` (window,
    channel); each may be a sequence with one array per window. The result holds `path` (window,
    time, axis) in the data's units, the shared `axes` (axis, channel) through `origin`, and
    `shown`, the fraction of each window's variance that those axes explain. A non-finite fit gives
    NaN.
    """
    paths, decoders, centres = (np.array([*x], np.float64) for x in (latent, decoder, centre))
    mean = paths.mean(axis=1, keepdims=True)
    paths, centres = paths - mean, centres[:, None] + mean @ decoders
    is_finite = np.isfinite(centres).all(axis=(1, 2))
    for values in (paths, decoders, centres):
        values[~is_finite] = 0
    origin = centres.sum(axis=(0, 1)) / max(1, int(is_finite.sum()))
    centres[is_finite] -= origin
    # `variation` has few rows, but the same Gram matrix as a window's centred decoded frames.
    variation = np.linalg.qr(paths, mode="r") @ decoders
    axes = _compute_leading_axes(
        np.concatenate([*variation, *(np.sqrt(paths.shape[1]) * centres)]), paths.shape[2]
    )
    path = paths @ (decoders @ axes.T) + centres @ axes.T
    explained_fraction = divide_or_zero(
        *(np.square(x).sum(axis=(1, 2)) for x in (variation @ axes.T, variation))
    )
    path[~is_finite] = explained_fraction[~is_finite] = np.nan
    return xr.Dataset(
        {
            "path": (("window", "time", "axis"), path),
            "axes": (("axis", "channel"), axes),
            "origin": ("channel", origin),
            "shown": ("window", explained_fraction),
        }
    )


def _compute_leading_axes(rows: np.ndarray, axis_count: int) -> np.ndarray:
    """Return leading right singular vectors, signed so that the largest loading is positive."""
    if not rows.any():
        return np.eye(axis_count, rows.shape[1])
    axes: np.ndarray
    if min(rows.shape) > 20 * axis_count:
        _, singular_values, axes = svds(
            rows, axis_count, v0=np.random.default_rng(0).normal(size=min(rows.shape))
        )
        axes = axes[np.argsort(-singular_values)]
    else:
        axes = np.linalg.svd(rows, full_matrices=False).Vh[:axis_count]
    return axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))
