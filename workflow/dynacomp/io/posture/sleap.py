"""SLEAP analysis files (HDF5), from which only the head's position is needed."""

from pathlib import Path

import numpy as np

from dynacomp.errors import InputError
from dynacomp.io.containers.tree import open_container
from dynacomp.io.file_type import translate_io_errors
from dynacomp.io.posture.track import select_worm_index

HEAD_NODE_NAMES = ("head", "nose", "headtip", "head_tip", "snout")
_MAX_OVERLAP_FRACTION = 0.05  # of frames with two animals, for the second to be a false detection


def read_head_positions(path: Path, frame_count: int, worm: int | None = None) -> np.ndarray:
    """Return the head position in pixels, with shape (`frame_count`, 2) and NaN where undetected.

    Tracks that do not overlap in time are merged. The file may be shorter than the video.
    """
    with translate_io_errors(path), open_container(path) as root:
        if not (root.find("node_names") and root.find("tracks")):
            raise InputError("not a SLEAP analysis file; in SLEAP, use File > Export Analysis HDF5")
        names = [name.lower() for name in root.require_node("node_names").read_strings()]
        tracks = root.require_node("tracks").read_numbers()
        if tracks.ndim != 4 or tracks.shape[1:3] != (2, len(names)):
            raise InputError(f"`tracks` is {tracks.shape}, not (track, 2, node, frame)")
        if tracks.shape[3] > frame_count:
            raise InputError(f"has {tracks.shape[3]} frames, but the video has {frame_count}")
        heads = tracks[:, :, _find_head_node(names)].transpose(0, 2, 1)
        detection_counts = np.isfinite(tracks).any(axis=(1, 2)).sum(axis=0)
        if np.sum(detection_counts > 1) > _MAX_OVERLAP_FRACTION * np.sum(detection_counts > 0):
            heads = heads[
                [select_worm_index([f"track {index}" for index in range(len(heads))], worm, [])]
            ]
        else:  # Simultaneous detections are ambiguous.
            heads[:, detection_counts > 1] = np.nan
        head = np.full((frame_count, 2), np.nan)
        for positions in heads:
            np.copyto(head[: len(positions)], positions, where=np.isnan(head[: len(positions)]))
        if np.isnan(head).all():
            raise InputError("has no head position in any frame; predict the head node in SLEAP")
        return head


def _find_head_node(names: list[str]) -> int:
    heads = [names.index(name) for name in HEAD_NODE_NAMES if name in names]
    if heads or len(names) == 1:
        return heads[0] if heads else 0
    raise InputError(
        f"none of its nodes ({', '.join(names)}) is called {' or '.join(HEAD_NODE_NAMES)}"
    )
