"""Fit a template by starting from one volume and registering ever larger samples of volumes."""

import numpy as np

from dynacomp.errors import InputError
from dynacomp.imaging.matching.registration import (
    Correspondences,
    NeuronModel,
    PointCloud,
    Registration,
)
from dynacomp.imaging.tracking.pose_search import (
    has_sufficient_evidence,
    register_volumes,
    search_pose,
)
from dynacomp.imaging.tracking.template import initialize_template, update_template

_SAMPLE_SIZES = (40, 80, 160, 320, 480, 480)  # the number of volumes in each iteration
_CANDIDATE_COUNT, _VALIDATION_VOLUME_COUNT = 5, 3


def fit_template(
    clouds: dict[int, PointCloud],
    initial_rotations: dict[int, np.ndarray],
    rng: np.random.Generator,
) -> tuple[NeuronModel, dict[int, Registration]]:
    """Return a template for `clouds`, and its registration to each volume that it matches.

    `initial_rotations` is passed to `register_volumes`.
    """
    volumes = rng.permutation(list(clouds)).tolist()
    template = _select_initial_template([clouds[volume] for volume in volumes])
    warm_starts: dict[int, Correspondences] = {}
    for iteration, sample_size in enumerate(_SAMPLE_SIZES, start=1):
        sample = {volume: clouds[volume] for volume in sorted(volumes[:sample_size])}
        registrations = register_volumes(template, sample, warm_starts, initial_rotations)
        _check_registered_fraction(len(registrations) / len(sample), min_fraction=0.25)
        template, correspondences = update_template(
            template,
            [clouds[volume] for volume in registrations],
            list(registrations.values()),
            revise_neurons=iteration < len(_SAMPLE_SIZES),
        )
        warm_starts = dict(zip(registrations, correspondences, strict=True))
    registrations = register_volumes(template, clouds, warm_starts, initial_rotations)
    _check_registered_fraction(len(registrations) / len(clouds), min_fraction=0.5)
    return template, registrations


def _select_initial_template(clouds: list[PointCloud]) -> NeuronModel:
    """Initialize from one of `clouds` that has a typical cell count and matches others well."""
    cell_counts = [cloud.cell_count for cloud in clouds]
    low, high = np.quantile(cell_counts, [0.4, 0.9], method="nearest")
    candidates = [
        index for index, cell_count in enumerate(cell_counts) if low <= cell_count <= high
    ]
    scored_templates = []
    for index in candidates[:_CANDIDATE_COUNT]:
        template = initialize_template(clouds[index])
        other_clouds = (clouds[:index] + clouds[index + 1 :])[-_VALIDATION_VOLUME_COUNT:] or clouds
        registrations = [
            search_pose(template, cloud, target_evidence=cloud.cell_count) for cloud in other_clouds
        ]
        if all(map(has_sufficient_evidence, registrations, other_clouds, strict=True)):
            return template
        score = sum(max(registration.log_evidence, 0) for registration in registrations)
        scored_templates.append((score, template))
    return max(scored_templates, key=lambda entry: entry[0])[1]


def _check_registered_fraction(fraction: float, min_fraction: float) -> None:
    if fraction <= min_fraction:
        raise InputError(
            f"cannot track: the nuclei form the same pattern in only {fraction:.0%} of the "
            f"volumes, and more than {min_fraction:.0%} are required. Check that the movie shows "
            "one animal, that the voxel size is correct, and that the detections are nuclei"
        )
