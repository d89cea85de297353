"""Estimate the animal's pose in each volume, from the previous volume or by a global search."""

from collections import deque
from collections.abc import Mapping
from statistics import median

import numpy as np

from dynacomp.imaging.matching.geometry import compute_spacing, generate_initial_rotations
from dynacomp.imaging.matching.registration import (
    Correspondences,
    NeuronModel,
    PointCloud,
    Registration,
    register_cloud,
    sort_by_evidence,
)

# Annealing schedules of `register_cloud`, in units of the spacing between neurons.
_COARSE_SCHEDULE = np.array([1.0, 0.6, 0.3, 0.1])
_FINE_SCHEDULE = np.array([0.8, 0.5, 0.3, 0.2, 0.1, 0.0, 0.0])
_WARM_START_SCHEDULE = np.array([0.3, 0.2, 0.0])
_ROLL_COUNT = 8
# Clouds that have only their outline in common, such as two animals' heads, rarely exceed these.
_MIN_LOG_EVIDENCE, _MIN_EVIDENCE_PER_CELL = 12.0, 0.3
# Below these fractions of the median evidence per cell, a volume is retried or rejected.
_RETRY_FRACTION, _REJECTION_FRACTION = 0.6, 0.35


def has_sufficient_evidence(registration: Registration, cloud: PointCloud) -> bool:
    threshold = max(_MIN_LOG_EVIDENCE, _MIN_EVIDENCE_PER_CELL * cloud.cell_count)
    return registration.log_evidence > threshold


def search_pose(
    model: NeuronModel,
    cloud: PointCloud,
    target_evidence: float = np.inf,
    *,
    exhaustive: bool = False,
) -> Registration:
    """Register coarsely from all rotations, then refine the best few until `target_evidence`.

    `exhaustive` uses more rotations, refined candidates and iterations.
    """
    if exhaustive:
        roll_count, candidate_count, fine_schedule = 3 * _ROLL_COUNT, 16, _FINE_SCHEDULE.repeat(4)
    else:
        roll_count, candidate_count, fine_schedule = _ROLL_COUNT, 3, _FINE_SCHEDULE
    spacing = compute_spacing(model.position.mean)
    coarse_model = model.truncate_modes(12)
    candidates = sort_by_evidence(
        register_cloud(coarse_model, cloud, rotation, spacing * _COARSE_SCHEDULE)
        for rotation in generate_initial_rotations(cloud.positions, roll_count)
    )
    refined = []
    for candidate in candidates[:candidate_count]:
        refined.append(
            register_cloud(model, cloud, candidate.correspondences, spacing * fine_schedule)
        )
        if refined[-1].log_evidence >= target_evidence:
            break
    return sort_by_evidence(refined)[0]


def register_volumes(
    model: NeuronModel,
    clouds: Mapping[int, PointCloud],
    initial_correspondences: Mapping[int, Correspondences],
    initial_rotations: Mapping[int, np.ndarray],
) -> dict[int, Registration]:
    """Register `clouds` in order, and return those with sufficient evidence by volume index.

    Two optional warm starts save time: `initial_correspondences` with this `model`, and
    `initial_rotations` onto any other model.
    """
    spacing = compute_spacing(model.position.mean)
    registrations: dict[int, Registration] = {}
    recent_evidence: deque[float] = deque(maxlen=25)  # per cell
    previous_volume = None
    for volume, cloud in clouds.items():
        target_per_cell = _RETRY_FRACTION * median(recent_evidence) if recent_evidence else 1
        target_evidence = cloud.cell_count * target_per_cell
        attempts = []
        if volume in initial_correspondences:
            pairs = initial_correspondences[volume]
            attempts.append(register_cloud(model, cloud, pairs, spacing * _WARM_START_SCHEDULE))
        if previous_volume is not None and not _has_reached_target(attempts, target_evidence):
            rotation = registrations[previous_volume].rotation
            if volume in initial_rotations and previous_volume in initial_rotations:
                change = initial_rotations[volume] @ initial_rotations[previous_volume].T
                rotation = change @ rotation
            attempts.append(register_cloud(model, cloud, rotation, spacing * _FINE_SCHEDULE))
        if not _has_reached_target(attempts, target_evidence):
            attempts.append(search_pose(model, cloud, target_evidence))
        best_registration = sort_by_evidence(attempts)[0]
        if has_sufficient_evidence(best_registration, cloud):
            registrations[volume], previous_volume = best_registration, volume
            recent_evidence.append(best_registration.log_evidence / cloud.cell_count)
    evidence_per_cell = {
        volume: registration.log_evidence / clouds[volume].cell_count
        for volume, registration in registrations.items()
    }
    threshold = _REJECTION_FRACTION * median(evidence_per_cell.values()) if registrations else 0
    return {
        volume: registration
        for volume, registration in registrations.items()
        if evidence_per_cell[volume] > threshold
    }


def _has_reached_target(attempts: list[Registration], target_evidence: float) -> bool:
    return any(attempt.log_evidence >= target_evidence for attempt in attempts)
