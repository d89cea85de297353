"""Estimated marginal (least-squares) means of an incomplete two-way layout."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from dynacomp.statistics.results import ALPHA


def estimate_marginal_means(values: pd.DataFrame) -> pd.DataFrame:
    """Apply `compute_marginal_means`, and return a row for each column of `values`."""
    return pd.DataFrame(compute_marginal_means(values.to_numpy(dtype=float)), values.columns)


def compute_marginal_means(values: np.ndarray) -> dict[str, np.ndarray]:
    """Estimate the mean of each column of `values` over units (rows), where cells may be NaN.

    Least squares fits y[u, s] = m[s] + a[u], with the a[u] summing to zero over each set of units
    that shared columns connect, and m is reported. A column observed only in units with high
    offsets is therefore not biased upwards. m is linear in y, so each unit adds one term to its
    error, and the spread of those terms gives `sem`. The 95% interval is Student's, on the units
    that have the column. With no NaN these are the ordinary mean, standard error and interval.
    """
    y = values[~np.isnan(values).all(axis=1)]
    is_observed = np.isfinite(y)
    weights = is_observed / is_observed.sum(axis=1, keepdims=True)
    laplacian = np.diag(is_observed.sum(axis=0)) - is_observed.T @ weights
    inverse = np.linalg.pinv(laplacian, rcond=1e-10, hermitian=True)
    is_connected = np.eye(len(laplacian)) - inverse @ laplacian > 1e-9
    membership = (is_observed @ is_connected).astype(float)
    component_sizes = membership.sum(axis=0)

    def compute_unit_terms(cells: np.ndarray) -> np.ndarray:
        unit_means = np.where(is_observed, cells * weights, 0).sum(axis=1, keepdims=True)
        effects = np.where(is_observed, cells - unit_means, 0) @ inverse
        offsets = membership * unit_means - effects @ weights.T @ membership
        return effects + offsets / component_sizes

    mean = compute_unit_terms(y).sum(axis=0)
    unit_count = is_observed.sum(axis=0)
    sum_of_squares = (compute_unit_terms(y - mean) ** 2).sum(axis=0)
    sem = np.sqrt(sum_of_squares * unit_count / np.where(unit_count > 1, unit_count - 1, np.nan))
    half_width = sem * stdtrit(unit_count - 1, 1 - ALPHA / 2)
    interval = {"ci_low": mean - half_width, "ci_high": mean + half_width}
    return {"mean": mean, "sem": sem, **interval, "n_units": unit_count}
