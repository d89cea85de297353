"""Detect bidirectional z scans whose planes were saved in acquisition order.

Every second volume is then a mirror image. An animal is nearly symmetric, so tracking alone might
accept those volumes, and assign a neuron the values of its contralateral partner.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_limits

from dynacomp.errors import InputError
from dynacomp.imaging.matching.geometry import is_elongated, normalize_points
from dynacomp.imaging.matching.registration import PointCloud
from dynacomp.imaging.tracking.pose_search import has_sufficient_evidence, search_pose
from dynacomp.imaging.tracking.template import initialize_template
from dynacomp.imaging.tracking.tracks import MIN_NUCLEI

_SAMPLE_COUNT = 7
_MIN_EVIDENCE_MARGIN = 0.1  # log evidence per nucleus in favour of the mirror image


@threadpool_limits.wrap(limits=1)
def detect_scan_directions(points: Sequence[np.ndarray]) -> np.ndarray:
    """Return signs (volume, 3) for x, y and z that give all volumes the first one's direction."""
    directions = np.ones((len(points), 3))
    is_usable = np.array([len(positions) >= MIN_NUCLEI for positions in points])
    pair_starts = np.flatnonzero(is_usable[:-1] & is_usable[1:])
    samples = [block[0] for block in np.array_split(pair_starts, _SAMPLE_COUNT) if len(block)]
    votes = (_is_mirror_image(points[volume], points[volume + 1]) for volume in samples)
    if not _has_majority(votes, len(samples)):
        return directions
    directions[1::2, 2] = -1
    for start, stop in pairwise([*samples, pair_starts[-1] + 1]):
        if _is_mirror_image(points[start] * directions[start], points[stop] * directions[stop]):
            raise InputError(
                "its z scan is bidirectional, but the direction does not alternate between volumes "
                f"{start} and {stop}; save it with the planes of every volume in the same order"
            )
    return directions


def _has_majority(votes: Iterator[bool], vote_count: int) -> bool:
    """Return whether over half of `votes` are true, consuming them only until that is decided."""
    true_count = false_count = 0
    while true_count <= vote_count / 2 and false_count < vote_count / 2:
        if next(votes):
            true_count += 1
        else:
            false_count += 1
    return true_count > vote_count / 2


def _is_mirror_image(reference: np.ndarray, points: np.ndarray) -> bool:
    has_long_axis = is_elongated(reference)
    reference_cloud, cloud, mirrored_cloud = (
        PointCloud.from_features(normalize_points(positions, straighten=has_long_axis))
        for positions in (reference, points, points * [1, 1, -1])
    )
    model = initialize_template(reference_cloud)
    mirrored = search_pose(model, mirrored_cloud)
    if not has_sufficient_evidence(mirrored, cloud):
        return False
    margin = _MIN_EVIDENCE_MARGIN * cloud.cell_count
    return mirrored.log_evidence > search_pose(model, cloud).log_evidence + margin
