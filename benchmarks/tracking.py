"""Accuracy and CPU time of tracking: `python benchmarks/tracking.py ../shared/data/volumes`.

Rows are shuffled, and the labels are used only for scoring. Times are per volume.
"""

import sys
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_limits

from dynacomp.imaging.tracking.tracks import MIN_TRACK_CONFIDENCE, Tracks, follow

PerVolume = list[np.ndarray]
SEED_COUNT, BASELINE_VOLUME_COUNT = 5, 20


def load_moving_worm(data_directory: Path) -> tuple[PerVolume, PerVolume]:
    with np.load(data_directory / "moving_worm_points.npz") as file:
        volume_indices, labels = file["volume"], file["label"]
        positions = file["xyz_um"].astype(float)
    rng = np.random.default_rng(0)
    rows_by_volume = [
        rng.permutation(np.flatnonzero(volume_indices == volume))
        for volume in np.unique(volume_indices)
    ]
    return [positions[rows] for rows in rows_by_volume], [labels[rows] for rows in rows_by_volume]


def mark_correct_points(tracks: PerVolume, labels: PerVolume) -> np.ndarray:
    """Mark the points on their identity's track, with `tracks` assigned one to one to `labels`."""
    all_tracks, all_labels = np.concatenate(tracks), np.concatenate(labels)
    contingency = np.zeros((all_labels.max() + 2, all_tracks.max() + 2))
    np.add.at(contingency, (all_labels, all_tracks), 1)
    track_by_identity = np.full(len(contingency), -2)
    identities, best_tracks = linear_sum_assignment(contingency[:-1, :-1], maximize=True)
    track_by_identity[identities] = best_tracks
    return track_by_identity[all_labels] == all_tracks


def score_by_track(tracks: PerVolume, labels: PerVolume) -> float:
    return mark_correct_points(tracks, labels)[np.concatenate(labels) >= 0].mean()


def score_by_template(tracks: PerVolume, labels: PerVolume) -> np.ndarray:
    """Return, per template volume, the fraction of identities with the same track elsewhere."""
    # -2 marks an identity that is not labelled in that volume.
    track_by_identity = np.full((len(tracks), np.concatenate(labels).max() + 2), -2)
    for row, volume_tracks, volume_labels in zip(track_by_identity, tracks, labels, strict=True):
        row[volume_labels] = volume_tracks
    track_by_identity, scores = track_by_identity[:, :-1], []
    for volume_index, template in enumerate(track_by_identity):
        other_tracks = np.delete(track_by_identity, volume_index, axis=0)
        agreement_counts = ((other_tracks == template) & (template >= 0)).sum(1)
        scores.append(np.mean(agreement_counts / ((other_tracks > -2) & (template > -2)).sum(1)))
    return np.array(scores)


def benchmark_case(case: str, points: PerVolume, labels: PerVolume, seed: int = 0) -> Tracks:
    start_time = time.process_time()
    result = follow(points, seed=seed)
    ms_per_volume = 1000 * (time.process_time() - start_time) / len(points)
    template_scores = score_by_template(result.track, labels)
    low, high = np.quantile(template_scores, [0.05, 0.95])
    print(
        f"{case:<44} by track {score_by_track(result.track, labels):.1%}, by template "
        f"{template_scores.mean():.1%} ({low:.0%} to {high:.0%}), {result.track_count} tracks, "
        f"{ms_per_volume:.0f} ms",
        flush=True,
    )
    return result


def print_calibration(result: Tracks, labels: PerVolume) -> None:
    is_labelled = np.concatenate(labels) >= 0
    is_correct = mark_correct_points(result.track, labels)[is_labelled]
    confidence = np.concatenate(result.confidence)[is_labelled]
    for low, high in [
        *pairwise([0, 0.3, MIN_TRACK_CONFIDENCE, 0.9, 1.01]),
        (MIN_TRACK_CONFIDENCE, 1.01),
    ]:
        is_in_bin = (confidence >= low) & (confidence < high)
        print(
            f"  confidence {low} to {min(high, 1)}: {is_in_bin.mean():.1%} of points, "
            f"mean {confidence[is_in_bin].mean():.2f}, right {is_correct[is_in_bin].mean():.1%}"
        )


def benchmark_pycpd(points: PerVolume, labels: PerVolume, dynacomp_tracks: Tracks) -> None:
    """Score rigid, then deformable, coherent point drift onto one template from the true pose."""
    from pycpd import DeformableRegistration, RigidRegistration

    volumes = np.linspace(0, len(points) - 1, BASELINE_VOLUME_COUNT + 1).astype(int)
    template_index = BASELINE_VOLUME_COUNT // 2
    template, template_labels = points[volumes[template_index]], labels[volumes[template_index]]
    centre, scale = template.mean(0), template.std()
    tracks, elapsed_s = [], 0.0
    for volume in volumes:
        source_rows, target_rows = np.nonzero(
            (labels[volume][:, None] == template_labels) & (template_labels >= 0)
        )
        source = (points[volume] - points[volume].mean(0)) / scale
        target = (template - centre) / scale
        aligned = Rotation.align_vectors(target[target_rows], source[source_rows])[0].apply(source)
        start_time = time.process_time()
        if volume != volumes[template_index]:
            aligned = RigidRegistration(X=target, Y=aligned, w=0.1).register()[0]
            aligned = DeformableRegistration(X=target, Y=aligned, w=0.1).register()[0]
        cells, matches = linear_sum_assignment(cdist(aligned, target, "sqeuclidean"))
        elapsed_s += time.process_time() - start_time
        tracks.append(np.full(len(source), -1))
        tracks[-1][cells] = matches
    pycpd_score, dynacomp_score = (
        score_by_template(method_tracks, [labels[volume] for volume in volumes])[template_index]
        for method_tracks in (tracks, [dynacomp_tracks.track[volume] for volume in volumes])
    )
    print(
        f"pycpd: {1000 * elapsed_s / BASELINE_VOLUME_COUNT:.0f} ms, by template {pycpd_score:.1%}; "
        f"dynacomp on the same {BASELINE_VOLUME_COUNT} volumes {dynacomp_score:.1%}"
    )


def degrade_detections(
    points: PerVolume, labels: PerVolume, missed_fraction: float, spurious_fraction: float
) -> tuple[PerVolume, PerVolume]:
    rng = np.random.default_rng(1)
    new_points, new_labels = [], []
    for positions, volume_labels in zip(points, labels, strict=True):
        is_kept = rng.random(len(positions)) >= missed_fraction
        spurious_count = round(spurious_fraction * len(positions))
        spurious = rng.choice(positions, spurious_count) + rng.normal(0, 5, (spurious_count, 3))
        new_points.append(np.vstack([positions[is_kept], spurious]))
        new_labels.append(np.append(volume_labels[is_kept], np.full(spurious_count, -1)))
    return new_points, new_labels


@threadpool_limits.wrap(limits=1)
def main(data_directory: Path) -> None:
    points, labels = load_moving_worm(data_directory)
    follow(points[:3])  # exclude JIT compilation from the timings
    for seed in range(SEED_COUNT):
        result = benchmark_case(f"the real worm, seed {seed}", points, labels, seed)
    print_calibration(result, labels)
    benchmark_pycpd(points, labels, result)

    half_count, rng = len(points) // 2, np.random.default_rng(0)
    benchmark_case("its first half", points[:half_count], labels[:half_count])
    benchmark_case("its second half", points[half_count:], labels[half_count:])
    benchmark_case("its first 50 volumes", points[:50], labels[:50])
    rotated_points = [Rotation.random(rng=rng).apply(positions) for positions in points]
    benchmark_case("each volume turned at random", rotated_points, labels)
    benchmark_case(
        "a fifth more missed, a tenth more spurious", *degrade_detections(points, labels, 0.2, 0.1)
    )
    labelled_points = [positions[ids >= 0] for positions, ids in zip(points, labels, strict=True)]
    benchmark_case("only the labelled neurons", labelled_points, [ids[ids >= 0] for ids in labels])
    for volume_count in (200, 2000):
        stationary_points = [
            points[0] + rng.normal(0, 0.3, points[0].shape) for _ in range(volume_count)
        ]
        identities = [np.arange(len(points[0]))] * volume_count
        benchmark_case(
            f"simulated: immobilised, {volume_count} volumes",
            *degrade_detections(stationary_points, identities, 0.05, 0.03),
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
