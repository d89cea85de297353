"""Centerlines from the WormPose sample's 1,000 real frames, against its reference centerlines.

    python benchmarks/posture.py FOLDER

FOLDER is `datasets/sample_data` of github.com/iteal/wormpose_data. Its images may be in `frames/`.
"""

import argparse
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from dynacomp.behaviour import unet
from dynacomp.behaviour.curves import compute_segment_lengths, has_centerline, resample_centerlines
from dynacomp.behaviour.head import head_first
from dynacomp.behaviour.segmentation import segment_by_threshold
from dynacomp.behaviour.settings import UnetSettings
from dynacomp.behaviour.skeleton import CENTERLINE_POINT_COUNT
from dynacomp.behaviour.tracing import CenterlineResult, trace
from dynacomp.formats.frames import read_frames
from dynacomp.io.posture.centerlines import read_centerlines
from dynacomp.io.posture.track import Track
from dynacomp.simulation.crawling import crawl
from dynacomp.simulation.filming import photograph, render_body_mask

SPLIT_FRAME, MASK_COUNT = 500, 25


def time_trace(frames: Iterable[np.ndarray], *options: object) -> tuple[CenterlineResult, float]:
    start = time.process_time()
    traced = trace(frames, *options)
    return traced, len(traced.points) / (time.process_time() - start)


def score_centerlines(
    traced: CenterlineResult, time_s: np.ndarray, truth: np.ndarray
) -> dict[str, float]:
    """Compare `traced` with `truth`.

    Distances are medians over frames of the mean over a centerline's points, in pixels.
    """
    points = head_first(time_s, traced.points, looks=traced.looks)
    is_in_both = has_centerline(truth) & has_centerline(points)
    estimated, expected = (
        points[is_in_both],
        resample_centerlines(truth[is_in_both], CENTERLINE_POINT_COUNT),
    )
    direct_distance, flipped_distance = (
        np.linalg.norm(oriented - expected, axis=2).mean(axis=1)
        for oriented in (estimated, estimated[:, ::-1])
    )
    line_distances = [
        np.linalg.norm(line[:, None] - dense, axis=2).min(axis=1).mean()
        for line, dense in zip(
            estimated, resample_centerlines(truth[is_in_both], 2000), strict=True
        )
    ]
    return {
        "references": has_centerline(truth).sum(),
        "found_%": 100 * is_in_both.sum() / has_centerline(truth).sum(),
        "to_the_line_px": np.median(line_distances),
        "worst_px": np.max(line_distances),
        "point_for_point_px": np.median(np.minimum(direct_distance, flipped_distance)),
        "longer_by_px": np.median(
            compute_segment_lengths(estimated).sum(axis=1)
            - compute_segment_lengths(expected).sum(axis=1)
        ),
        "head_right_%": 100 * np.mean(direct_distance < flipped_distance),
        "unreferenced_found": (has_centerline(points) & ~has_centerline(truth)).sum(),
    }


def score_held_out_frames(
    images: list[np.ndarray], reference: Track
) -> dict[str, dict[str, float]]:
    """Train on masks from the first half's references, and score on the second half."""
    reference_frames = np.flatnonzero(has_centerline(reference.points))
    train_frames, test_frames = (
        reference_frames[reference_frames < SPLIT_FRAME],
        reference_frames[reference_frames >= SPLIT_FRAME],
    )

    def build_mask(frame_index: int) -> np.ndarray:
        return render_body_mask(
            reference.points[frame_index],
            reference.appearance[frame_index, :, 0],
            images[frame_index].shape,
        )

    mask_frames = train_frames[np.linspace(0, len(train_frames) - 1, MASK_COUNT).astype(int)]
    start = time.process_time()
    network, binning, _ = unet.train_unet(
        [(images[i], build_mask(i)) for i in mask_frames], UnetSettings()
    )
    training_s = time.process_time() - start

    def score_segmenter(segment: Callable[[np.ndarray], np.ndarray]) -> dict[str, float]:
        traced, rate = time_trace(images[SPLIT_FRAME:], segment, binning)
        iou = np.median([unet.compute_iou(segment(images[i]), build_mask(i)) for i in test_frames])
        scores = score_centerlines(
            traced, reference.time[SPLIT_FRAME:], reference.points[SPLIT_FRAME:]
        )
        return scores | {"frames_per_s": rate, "mask_iou": iou}

    return {
        "threshold, 2nd half": score_segmenter(segment_by_threshold),
        "U-Net, 2nd half": score_segmenter(network.segment_image) | {"training_s": training_s},
    }


def score_large_frames() -> dict[str, float]:
    """Score a simulated worm 500 pixels long, in frames of 1,024 by 1,024 pixels."""
    simulation = crawl(np.array([0.0, 20.0]), np.array(["forward"] * 2), seed=0)
    truth, rng = 2 * simulation.centerlines_px, np.random.default_rng(0)
    traced, rate = time_trace([photograph(points, (1024, 1024), rng) for points in truth])
    return score_centerlines(traced, simulation.time, truth) | {"frames_per_s": rate}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, metavar="FOLDER")
    data_directory = parser.parse_args().data_directory
    frames = next(data_directory.glob("frames"), data_directory)
    reference = read_centerlines(data_directory / "features.h5")
    with threadpool_limits(1):
        traced, rate = time_trace(read_frames(frames))
        scores = score_centerlines(traced, reference.time, reference.points)
        rows = {"threshold, from files": scores | {"frames_per_s": rate}}
        rows |= score_held_out_frames(list(read_frames(frames)), reference)
        rows["simulated, large"] = score_large_frames()
    print(pd.DataFrame(rows).round(2).to_string(na_rep=""))


if __name__ == "__main__":
    main()
