"""A first-order vector autoregression, rolled out from the first frame (section VIII.3).

The model is z[t + 1] = A z[t] + c, fitted by least squares to the window's first `latent_dim`
principal components. With `latent_dim` at or above the channel count that is a VAR(1) of the
channels themselves, as in the paper. A window with more channels than frames needs the reduction,
because a VAR of all its channels interpolates any data exactly.

The paper limits divergence by rescaling the output to [0, 1]. Here a channel that leaves the range
of its data, or that fits worse than its mean, is shrunk towards that mean until it does neither;
other channels are unchanged. The loss stays in the data's units, and a rollout that diverges or
drifts out of phase scores at most the window's variance, so it is not a failed fit.
"""

import numpy as np

from dynacomp.reconstruction.block import WindowBlock


def reconstruct_windows(block: WindowBlock, latent_dim: int) -> np.ndarray:
    """Roll out a VAR(1) of the first `latent_dim` components of each window of `block`."""
    paths = np.stack([roll_out_var(series) for series in block.scores[..., :latent_dim]])
    return block.centre + shrink_to_observed_range(
        paths @ block.compute_axes(latent_dim), block.centred
    )


def roll_out_var(series: np.ndarray) -> np.ndarray:
    """Fit a VAR(1) to `series` (time, component), and iterate it from the first frame."""
    previous_mean, following_mean = series[:-1].mean(axis=0), series[1:].mean(axis=0)
    transition = np.linalg.lstsq(
        series[:-1] - previous_mean, series[1:] - following_mean, rcond=1e-10
    )[0]
    path = series.copy()
    for frame_index in range(1, len(path)):
        path[frame_index] = following_mean + (path[frame_index - 1] - previous_mean) @ transition
    return path


def shrink_to_observed_range(deviations: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Scale each channel of `deviations` by the largest factor f <= 1 that meets two conditions.

    It must stay within the range of `observed`, and fit no worse than zero: |f d - x| <= |x|, which
    holds when f <= 2 <d, x> / <d, d>. Both arrays are centred (window, time, channel). A channel
    that overflowed becomes 0.
    """
    finite_deviations = np.where(np.isfinite(deviations).all(axis=1, keepdims=True), deviations, 0)
    upper, lower = (
        reduce(observed, axis=1, keepdims=True, initial=0) for reduce in (np.max, np.min)
    )
    clipped = finite_deviations.clip(lower, upper)
    factors = np.divide(
        clipped,
        finite_deviations,
        out=np.ones_like(finite_deviations),
        where=clipped != finite_deviations,
    )
    bounded = finite_deviations * factors.min(axis=1, keepdims=True)
    inner_product, squared_norm = (
        (bounded * x).sum(axis=1, keepdims=True) for x in (observed, bounded)
    )
    return bounded * np.divide(
        2 * inner_product, squared_norm, out=np.ones_like(squared_norm), where=squared_norm > 0
    ).clip(0, 1)
