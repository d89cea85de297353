"""A noise estimate that is robust to bright outliers such as nuclei and flashes."""

import numpy as np

MAD_TO_STD = 1.48  # a Gaussian's standard deviation divided by its median absolute deviation


def estimate_robust_std(residuals: np.ndarray) -> float:
    """Estimate the standard deviation of zero-centred `residuals` from their median magnitude."""
    return MAD_TO_STD * np.median(np.abs(residuals))
