"""Tables of tracks and cells that napari opens as points, and Fiji as results.

napari reads the columns `axis-0`, `axis-1`, ... as zero-based image indices. Fiji's `Slice` and
`Frame` are one-based.
"""

import numpy as np
import pandas as pd
import xarray as xr

from dynacomp.imaging.traces import FATE_LABELS, DetectionStatus


def build_track_table(curated: xr.Dataset) -> pd.DataFrame:
    """Return one row per detected nucleus. Track numbers start at 1, and 0 means no track."""
    track_indices, volume_indices = curated["track"].values, curated["seen_in"].values
    return _build_coordinate_table(curated, volume_indices).assign(
        time_s=curated["time"].values[volume_indices].round(4),
        track=track_indices + 1,
        name=np.append(curated["name"].values, "")[track_indices],
        confidence=curated["confidence"].values.astype(float).round(3),
        fate=np.array(FATE_LABELS, object)[curated["fate"].values],
        red=curated["red"].values.astype(float).round(3),
        green=curated["green"].values.astype(float).round(3),
        tracking=curated.attrs["tracking"],
    )


def build_name_table(curated: xr.Dataset) -> pd.DataFrame:
    """Return one row per track, with the coordinates of its most confident detection."""
    nucleus_indices = np.flatnonzero(curated["fate"].values == DetectionStatus.USED)
    nucleus_indices = nucleus_indices[
        np.argsort(-curated["confidence"].values[nucleus_indices].round(2), kind="stable")
    ]
    track_indices, first_rows, detection_counts = np.unique(
        curated["track"].values[nucleus_indices], return_index=True, return_counts=True
    )
    best_detections = curated.isel(nucleus=nucleus_indices[first_rows])
    return _build_coordinate_table(best_detections, best_detections["seen_in"].values).assign(
        track=track_indices + 1,
        name=curated["name"].values[track_indices],
        guess=curated["guess"].values[track_indices],
        name_confidence=curated["name_confidence"].values[track_indices].round(3),
        share_used=(detection_counts / curated.sizes["volume"]).round(3),
        tracking=curated.attrs["tracking"],
    )


def build_cell_table(cells: xr.Dataset) -> pd.DataFrame:
    """Return one row per cell of a NeuroPAL volume."""
    return _build_coordinate_table(cells, None).assign(
        name=cells["name"].values,
        confidence=cells["confidence"].values.round(3),
        candidates=[" ".join(names) for names in cells["candidates"].values.tolist()],
        **dict(zip("rgb", cells["colour"].values.T.round(3), strict=True)),
    )


def _build_coordinate_table(points: xr.Dataset, volume_indices: np.ndarray | None) -> pd.DataFrame:
    x, y, z = (points["position_um"].values.astype(float) / points["voxel_um"].values).round(2).T
    coordinates = [z, y, x] if volume_indices is None else [volume_indices, z, y, x]
    napari_columns = {f"axis-{axis}": values for axis, values in enumerate(coordinates)}
    table = pd.DataFrame({"index": np.arange(len(x))} | napari_columns)
    # Fiji puts the centre of the first pixel at 0.5.
    table = table.assign(X=x + 0.5, Y=y + 0.5, Slice=np.rint(z).clip(0).astype(int) + 1)
    return table if volume_indices is None else table.assign(Frame=volume_indices + 1)
