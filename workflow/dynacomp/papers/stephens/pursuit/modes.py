"""The modes in which pursuit varies from trial to trial (Stephens, Osborne and Bialek, Fig. 1)."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.linalg import subspace_angles

from dynacomp.errors import InputError
from dynacomp.papers.stephens.pursuit.settings import PursuitSettings
from dynacomp.papers.stephens.pursuit.trials import FloatArray, compute_eye_velocities

SENSORY_ERROR_NAMES = ["direction_deg", "speed_fraction", "timing_s"]
MIN_DEGREES_OF_FREEDOM = 10
_PERMUTATION_COUNT = 199
_ALPHA = 0.05
_MIN_RELATIVE_VARIANCE = 1e-6  # directions below this fraction of the largest variance are dropped


def pursuit_modes(
    gaze_deg: ArrayLike,
    time_s: ArrayLike,
    direction_deg: ArrayLike = 0.0,
    speed: ArrayLike = 1.0,
    seed: int = 0,
    **settings: Any,
) -> xr.Dataset:
    """Compute the modes of trial-to-trial variation in smooth pursuit eye movements.

    Trials with the same direction and speed form a condition, whose mean velocity is subtracted.
    The modes are the eigenvectors of ΔC: the covariance of velocity in early pursuit, minus that
    before the target moves. Trials with a blink or a saccade in either window are dropped.

    Parameters
    ----------
    gaze_deg : array_like, shape (n_trials, n_times, 2)
        Rightward and upward gaze position in degrees, or NaN during a blink.
    time_s : array_like, shape (n_times,)
        Evenly spaced times in seconds, with 0 at the onset of the target's motion.
    direction_deg : float or array_like of shape (n_trials,), default 0
        The target's direction, in degrees anticlockwise from rightward.
    speed : float or array_like of shape (n_trials,), default 1
        The target's speed in any unit. It is used only to group trials.
    seed : int, default 0
        Seed of the permutation test.
    **settings
        `low_pass_hz` (default 25), `window_s` (0.125), `latency_s` (estimated from the data) and
        `stray_deg_per_s` (8), as in the config's `simplicity.pursuit`.

    Returns
    -------
    xarray.Dataset
        ``velocity``, ``expected`` : (trial, time, axis)
            Eye velocity and its condition's mean in deg/s, along and across the target's path.
        ``covariance`` : (time, other_time)
            Covariance of the velocity along the path, in (deg/s)^2.
        ``eigenvalue`` : (mode,), and ``eigenvector`` : (mode, window, axis)
            The eigendecomposition of ΔC, in decreasing order. Eigenvalues are in (deg/s)^2.
        ``error_mode`` : (error, window, axis)
            The change in mean velocity per unit of sensory error.
        ``errors`` : (trial, error)
            Each trial's error in direction (degrees), speed (a fraction) and timing (seconds).
        ``gain`` : (trial,)
            The amplitude of the condition's mean relative to the overall mean.

        The attributes include ``significant_modes``, ``share_of_trace`` (of the top three
        eigenvalues) and ``overlap`` (of the top three modes with the error modes).

    Examples
    --------
    >>> import numpy as np
    >>> import dynacomp
    >>> rng = np.random.default_rng(0)
    >>> time_s = np.arange(-75, 101) / 250
    >>> velocity = rng.normal(0, 0.5, (40, len(time_s), 2))
    >>> velocity[..., 0] += rng.normal(15, 1.5, (40, 1)) / (1 + np.exp((0.15 - time_s) / 0.02))
    >>> modes = dynacomp.pursuit_modes(velocity.cumsum(axis=1) / 250, time_s, latency_s=0.1)
    >>> modes.attrs["significant_modes"]  # only the speed varies
    1
    """
    gaze, time = np.asarray(gaze_deg, dtype=float), np.asarray(time_s, dtype=float)
    if time.size < 2 or gaze.shape[1:] != (*time.shape, 2):
        raise InputError(
            f"expected gaze_deg of shape (trial, {time.size}, 2) to match time_s, with two or more "
            f"times, but its shape is {gaze.shape}"
        )
    directions = _broadcast_to_trials("direction_deg", direction_deg, len(gaze))
    speeds = _broadcast_to_trials("speed", speed, len(gaze))
    eye = compute_eye_velocities(gaze, time, directions, speeds, PursuitSettings(**settings))
    pursuit_window, background_window = eye.pursuit_window, eye.background_window
    velocity = eye.values[eye.is_valid]
    conditions, condition_indices = np.unique(
        np.column_stack([directions, speeds])[eye.is_valid], axis=0, return_inverse=True
    )
    trial_count, condition_count = len(velocity), len(conditions)
    degrees_of_freedom = trial_count - condition_count
    if degrees_of_freedom < MIN_DEGREES_OF_FREEDOM:
        raise InputError(
            f"{trial_count} of {len(gaze)} trials, in {condition_count} conditions, are free of "
            f"blinks and saccades; provide at least {MIN_DEGREES_OF_FREEDOM} more trials than "
            "conditions, and check that gaze_deg is in degrees"
        )

    condition_means = np.array(
        [velocity[condition_indices == index].mean(axis=0) for index in range(condition_count)]
    )
    expected_velocity = condition_means[condition_indices]
    residuals = velocity - expected_velocity
    pursuit = residuals[:, pursuit_window].reshape(trial_count, -1)
    background = residuals[:, background_window].reshape(trial_count, -1)
    covariance_difference = (pursuit.T @ pursuit - background.T @ background) / degrees_of_freedom
    eigenvalues, eigenvectors = np.linalg.eigh(covariance_difference)
    eigenvalues, eigenvectors = eigenvalues[::-1], eigenvectors[:, ::-1]

    mean_velocity = velocity[:, pursuit_window].mean(axis=0)
    error_modes = compute_error_modes(mean_velocity, time[pursuit_window])
    error_basis = error_modes.reshape(len(SENSORY_ERROR_NAMES), -1).T
    # The same sensory error changes the velocity more in a condition whose mean is faster.
    projections = np.tensordot(condition_means[condition_indices, pursuit_window], mean_velocity)
    gains = projections / np.sum(mean_velocity**2)
    sensory_errors = np.linalg.lstsq(error_basis, pursuit.T)[0].T / gains[:, None]
    overlaps = np.sort(np.cos(subspace_angles(eigenvectors[:, :3], error_basis)) ** 2)[::-1]

    time_slice = slice(background_window.start, pursuit_window.stop)
    along_residuals = residuals[:, time_slice, 0]
    covariance = along_residuals.T @ along_residuals / degrees_of_freedom
    mode_shapes = eigenvectors.T.reshape(len(eigenvalues), -1, 2)
    velocity_dims = ("trial", "time", "axis")
    return xr.Dataset(
        {
            "velocity": (velocity_dims, velocity[:, time_slice], {"units": "deg/s"}),
            "expected": (velocity_dims, expected_velocity[:, time_slice], {"units": "deg/s"}),
            "covariance": (("time", "other_time"), covariance),
            "eigenvalue": ("mode", eigenvalues, {"units": "(deg/s)^2"}),
            "eigenvector": (("mode", "window", "axis"), mode_shapes),
            "error_mode": (("error", "window", "axis"), error_modes),
            "errors": (("trial", "error"), sensory_errors),
            "gain": ("trial", gains),
        },
        coords={
            "trial": np.flatnonzero(eye.is_valid),
            "time": time[time_slice],
            "window": time[pursuit_window],
            "axis": ["along", "across"],
            "error": SENSORY_ERROR_NAMES,
        },
        attrs={
            "trials": trial_count,
            "dropped_trials": len(gaze) - trial_count,
            "latency_s": float(time[pursuit_window.start]),
            "significant_modes": count_significant_modes(pursuit, background, seed),
            "share_of_trace": float(eigenvalues[:3].sum() / eigenvalues.sum()),
            "share_of_positive": float(eigenvalues[:3].sum() / eigenvalues[eigenvalues > 0].sum()),
            "overlaps": overlaps.tolist(),
            "overlap": float(overlaps.mean()),
        },
    )


def compute_error_modes(mean_velocity: FloatArray, time_s: FloatArray) -> FloatArray:
    """Return the derivatives of `mean_velocity` (time, 2), as (error, time, 2).

    They are per degree of rotation, per unit of relative speed, and per second of delay.
    """
    perpendicular_velocity = mean_velocity[:, ::-1] * [-1, 1]
    acceleration = np.gradient(mean_velocity, time_s, axis=0)
    return np.array([np.radians(perpendicular_velocity), mean_velocity, -acceleration])


def count_significant_modes(pursuit: FloatArray, background: FloatArray, seed: int) -> int:
    """Count the significant eigenvalues of cov(`pursuit`) - cov(`background`).

    Both arrays are (trial, dimension). The null distribution is that of the largest eigenvalue
    when the two are swapped in random trials. Each significant mode is projected out before the
    next is tested, so that its variance does not mask the next.
    """
    rng = np.random.default_rng(seed)
    trial_count = len(pursuit)
    u, singular_values, _ = np.linalg.svd(np.vstack([pursuit, background]), full_matrices=False)
    has_variance = singular_values**2 > _MIN_RELATIVE_VARIANCE * singular_values[0] ** 2
    scores = (u * singular_values)[:, has_variance]

    def compute_scatter_difference(signs: np.ndarray) -> FloatArray:
        return (scores.T * np.append(signs, -signs)) @ scores

    mode_count = 0
    while scores.shape[1]:
        eigenvalues, eigenvectors = np.linalg.eigh(compute_scatter_difference(np.ones(trial_count)))
        exceedance_count = sum(
            np.linalg.eigvalsh(compute_scatter_difference(signs))[-1] >= eigenvalues[-1]
            for signs in rng.choice([-1.0, 1.0], (_PERMUTATION_COUNT, trial_count))
        )
        if (1 + exceedance_count) / (1 + _PERMUTATION_COUNT) > _ALPHA:
            break
        scores = scores @ eigenvectors[:, :-1]
        mode_count += 1
    return mode_count


def _broadcast_to_trials(parameter_name: str, value: ArrayLike, trial_count: int) -> FloatArray:
    values = np.asarray(value, dtype=float)
    if values.shape not in ((), (trial_count,)) or not np.isfinite(values).all():
        raise InputError(
            f"{parameter_name} has shape {values.shape} and {np.sum(~np.isfinite(values))} "
            f"non-finite values; pass one finite number, or one for each of {trial_count} trials"
        )
    return np.broadcast_to(values, trial_count)
