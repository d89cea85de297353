"""Every closed-form measure of each window."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from dynacomp.core.scores import ScoreName
from dynacomp.errors import InputError
from dynacomp.measures.memory import compute_leading_components, compute_memory_bits
from dynacomp.measures.signal import separate_signal
from dynacomp.measures.spectrum import MIN_FRAMES, compute_dct, impute_missing
from dynacomp.reconstruction.fitting import validate_windows

CLOSED_FORM_SCORES = (
    ScoreName.SIGNAL_VARIANCE.value,
    ScoreName.NOISE_VARIANCE.value,
    ScoreName.DIMENSION.value,
    ScoreName.MEMORY.value,
)
_THREAD_POOLS = ThreadpoolController()  # finding the libraries takes as long as measuring a window


def decompose(windows: ArrayLike, latent_dims: Sequence[int] = ()) -> xr.Dataset:
    """Compute the signal variance, noise variance, dimension and memory of each window.

    Parameters
    ----------
    windows : array_like, shape (n_windows, n_frames, n_channels)
        Activity, with NaN for missing values.
    latent_dims : sequence of int, optional
        Positive dimensions at which to compute `signal_floor`.

    Returns
    -------
    xarray.Dataset
        Over `window`: `signal_variance` and `noise_variance` (means over channels, in the squared
        units of `windows`), `dimension` (the participation ratio; 0 if no signal is detected) and
        `memory_bits`. With `latent_dims`, also `signal_floor` over (`window`, `latent_dim`): the
        Pareto front without the noise. A window gets NaN if it has fewer than 8 frames, or no
        channel that is observed in half of them.

    Notes
    -----
    Memory rises as noise falls, so compare it only between windows with equal noise, as
    `dynacomp.measure` and the workflow do.

    Examples
    --------
    >>> import numpy as np
    >>> phase = np.linspace(0, 8 * np.pi, 100)[:, None] + np.linspace(0, np.pi, 20)
    >>> noise = np.random.default_rng(0).normal(0, 0.1, phase.shape)
    >>> round(decompose([np.sin(phase) + noise])["dimension"].item())
    2
    """
    data = validate_windows(windows)
    if np.ndim(latent_dims) != 1 or not all(
        isinstance(dim, Integral) and dim > 0 for dim in latent_dims
    ):
        raise InputError(f"latent_dims is {latent_dims!r}; give a list of positive integers")
    with _THREAD_POOLS.limit(limits=1, user_api="blas"):
        scores = np.array([compute_window_scores(window, latent_dims) for window in data])
    scores = scores.reshape(len(data), len(CLOSED_FORM_SCORES) + len(latent_dims))
    result = xr.Dataset(
        {
            name: ("window", column)
            for name, column in zip(CLOSED_FORM_SCORES, scores.T, strict=False)
        }
    )
    if len(latent_dims):
        result[ScoreName.SIGNAL_FLOOR.value] = (
            ("window", "latent_dim"),
            scores[:, len(CLOSED_FORM_SCORES) :],
        )
        result = result.assign_coords(latent_dim=list(latent_dims))
    return result


def compute_window_scores(window: np.ndarray, latent_dims: Sequence[int] = ()) -> list[float]:
    """Compute `CLOSED_FORM_SCORES` of a (time, channel) `window`, then each signal floor."""
    values, noise_inflation = impute_missing(np.asarray(window, dtype=float))
    if len(values) < MIN_FRAMES or not values.size:
        return [np.nan] * (len(CLOSED_FORM_SCORES) + len(latent_dims))
    signal = separate_signal(compute_dct(values), with_spectrum=len(latent_dims) > 0)
    memory = (
        0.0 if signal.is_private_noise else compute_memory_bits(compute_leading_components(values))
    )
    floors = [signal.compute_floor(dim) for dim in latent_dims]
    return [signal.variance, signal.noise / noise_inflation, signal.dimension, memory, *floors]
