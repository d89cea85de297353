"""Text columns as categoricals, which are smaller and faster to compare, group and write."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


def encode_text(values: ArrayLike | pd.Series) -> pd.Categorical:
    """Return `values` as a categorical with sorted categories."""
    if isinstance(values, pd.Series) and isinstance(values.array, pd.Categorical):
        return values.array
    codes, labels = pd.factorize(np.asarray(values), sort=True)
    return pd.Categorical.from_codes(codes, pd.Index(labels), validate=False)


def factorize_column(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Return each row's index, or -1 if it is missing, and the values that those indices select."""
    if isinstance(array := column.array, pd.Categorical):
        return array.codes, array.categories.tolist()
    # An ndarray is faster, but would change the type of nullable integers and of times.
    is_plain = isinstance(column.dtype, np.dtype | pd.StringDtype) and column.dtype.kind not in "mM"
    codes, values = pd.factorize(np.asarray(array) if is_plain else array)
    return codes, values.tolist()


def decode_text_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with each categorical column converted to the dtype of its categories."""
    columns = {
        name: array.categories.array.take(array.codes, allow_fill=True)
        for name, column in table.items()
        if isinstance(array := column.array, pd.Categorical)
    }
    return table.assign(**columns) if columns else table
