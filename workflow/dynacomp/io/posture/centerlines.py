"""Centerline files: WCON, the Leifer, Schafer, Tierpsy and WormPose layouts, and plain arrays."""

from pathlib import Path

import numpy as np

from dynacomp.errors import InputError
from dynacomp.io.containers.node import Node
from dynacomp.io.containers.tree import open_container
from dynacomp.io.file_type import FileType, detect_file_type, translate_io_errors
from dynacomp.io.posture.tierpsy import is_tierpsy, read_tierpsy
from dynacomp.io.posture.track import Track
from dynacomp.io.posture.wcon import read_wcon

# The Leifer lab saves (point, 2, frame) pixels in the moving camera's image.
LEIFER_PIXELS_PER_MM = 557.0
_TABLE_MESSAGE = (
    "is a table, but `centerlines` must be WCON, MAT, HDF5 or NumPy; load x and y as (frame, "
    "point) arrays and the times t in seconds, and save them with numpy.savez('centerlines.npz', "
    "points=numpy.stack([x, y], axis=-1), time_s=t)"
)


def read_centerlines(path: Path, worm: int | None = None) -> Track:
    """Read the centerlines of animal `worm` from `path`, detecting the format from its content."""
    with translate_io_errors(path):
        file_type = detect_file_type(path)
        is_table = file_type in (FileType.TEXT, FileType.WORKBOOK)
        if is_table and path.suffix.lower() not in (".wcon", ".json"):
            raise InputError(_TABLE_MESSAGE)
        if is_table or file_type == FileType.JSON:
            return read_wcon(path, worm)
        with open_container(path) as root:
            if is_tierpsy(root):
                return read_tierpsy(root, worm)
            if root.find("worm/posture/skeleton/x"):
                return _read_schafer(root)
            node = root.find("centerline")
            if node and node.shape and node.shape[1:2] == (2,) and len(node.shape) == 3:
                points = _mask_missing_frames(node.read_numbers().transpose(2, 0, 1))
                return Track(points, default_pixels_per_mm=LEIFER_PIXELS_PER_MM)
            return _read_plain_array(root)


def _read_schafer(root: Node) -> Track:
    """Read head-first skeletons in plate coordinates, in micrometres."""
    x, y = (root.require_node(f"worm/posture/skeleton/{axis}").read_numbers().T for axis in "xy")
    if x.shape != y.shape or x.ndim != 2:
        raise InputError(f"the skeleton's x is {x.T.shape}, but its y is {y.T.shape}")
    time = np.arange(len(x)) / root.require_node("info/video/resolution/fps").read_scalar()
    return Track(np.stack([x, y], axis=-1), time, 1000.0, is_on_plate=True)


def _read_plain_array(root: Node) -> Track:
    """Read the only (frame, point, 2) array, with a `time` array or WormPose's `framerate`."""
    nodes = [
        node
        for node in (root, *root.walk())
        if node.shape and len(node.shape) == 3 and node.shape[2] == 2
    ]
    if len(nodes) != 1:
        raise InputError(
            f"holds {len(nodes)} (frame, point, 2) arrays, not one; {root.describe_contents()}"
        )
    points = _mask_missing_frames(nodes[0].read_numbers())
    time = None
    if timestamps := root.find("time_s", "time"):
        time = timestamps.read_vector()
    elif rate_hz := root.get_numeric_attribute("framerate", 0):
        time = np.arange(len(points)) / rate_hz
    width = root.find("width")
    appearance = (
        width.read_numbers()[..., None] if width and width.shape == points.shape[:2] else None
    )
    return Track(points, time, is_head_first=False, appearance=appearance)


def _mask_missing_frames(points: np.ndarray) -> np.ndarray:
    if points.shape[1] < 3:
        raise InputError(f"its centerlines have {points.shape[1]} points, and need 3 or more")
    points[~points.any(axis=(1, 2)) | ~np.isfinite(points).all(axis=(1, 2))] = np.nan
    return points
