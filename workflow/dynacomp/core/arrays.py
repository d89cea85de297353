"""Conversion of callers' array-like arguments."""

from typing import Any

import numpy as np


def as_array(values: Any) -> np.ndarray:
    """Like `np.asarray`, except that the masked elements of a masked array become NaN."""
    return values.astype(float).filled(np.nan) if np.ma.is_masked(values) else np.asarray(values)
