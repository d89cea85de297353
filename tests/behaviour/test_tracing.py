import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlers import render_frames, simulate_bouts
from dynacomp.behaviour import unet
from dynacomp.behaviour.curves import has_centerline, resample_centerlines
from dynacomp.behaviour.head import head_first
from dynacomp.behaviour.segmentation import segment_by_threshold
from dynacomp.behaviour.settings import UnetSettings
from dynacomp.behaviour.tracing import trace
from dynacomp.formats.frames import read_frames
from dynacomp.io.posture.centerlines import read_centerlines
from dynacomp.simulation.filming import photograph, render_body_mask


def compute_median_distance(points, truth):
    """Return each frame's median distance from `points` to the true centerline."""
    dense = resample_centerlines(truth, 500)
    distances = np.linalg.norm(points[:, :, None] - dense[:, None], axis=3).min(axis=2)
    return np.median(distances, axis=1)


def build_centerline(angles, length=100, centre=80):
    points = np.cumsum([np.cos(angles), np.sin(angles)], axis=1).T * length / len(angles)
    return points - points.mean(axis=0) + centre


def build_sinusoidal_centerline(heading=0.0, phase=0.0, **size):
    return build_centerline(heading + 0.8 * np.sin(phase + np.linspace(0, 9, 80)), **size)


@given(st.floats(0, 6.3), st.floats(0, 6.3))
def test_trace_has_subpixel_accuracy(heading, phase):
    truth = build_sinusoidal_centerline(heading, phase)
    points = trace([photograph(truth, (160, 160), np.random.default_rng(0))]).points
    assert compute_median_distance(points, truth[None]) < 0.3
    end_distances = np.linalg.norm(points[0, [0, -1], None] - truth[[0, -1]], axis=2)
    assert end_distances.min(axis=0).max() < 3


@pytest.mark.parametrize(
    "convert_image",
    [
        lambda image: 255 - image,
        lambda image: image.astype(np.uint16) * 257,
        lambda image: image / 255,
        lambda image: render_body_mask(build_sinusoidal_centerline(), np.full(80, 7), image.shape),
        lambda image: (
            255 * ~render_body_mask(build_sinusoidal_centerline(), np.full(80, 7), image.shape)
        ),
    ],
    ids=["dark field", "16 bits", "fractions", "mask", "inverted mask"],
)
def test_trace_is_invariant_to_polarity_and_bit_depth(convert_image):
    traced = trace(
        [
            convert_image(
                photograph(build_sinusoidal_centerline(), (160, 160), np.random.default_rng(0))
            )
        ]
    )
    assert compute_median_distance(traced.points, build_sinusoidal_centerline()[None]) < 0.3


def test_trace_reports_binned_worm_in_original_pixels():
    truth = build_sinusoidal_centerline(length=500, centre=300)
    traced = trace([photograph(truth, (601, 603), np.random.default_rng(0))], binning=4)
    assert compute_median_distance(traced.points, truth[None]) < 0.7
    assert traced.looks[0, :, 0].max() == pytest.approx(0.075 * 500, rel=0.1)


def test_trace_rejects_unreliable_frames_with_reason():
    arc_positions = np.linspace(0, 1, 80)
    shapes = {
        "ring": build_centerline(6.4 * arc_positions),
        "loop": build_centerline(np.interp(arc_positions, [0.3, 1], [0, 5.8])),
        "hairpin": build_centerline(np.interp(arc_positions, [0.46, 0.54], [0, np.pi])),
        "empty": build_sinusoidal_centerline() * np.nan,
        "half out": build_sinusoidal_centerline(centre=20),
        "stunted": build_sinusoidal_centerline(length=70),
    }
    images = [
        photograph(points, (160, 160), np.random.default_rng(0))
        for points in [*shapes.values(), *[build_sinusoidal_centerline()] * 4]
    ]
    traced = trace(images)
    assert traced.reason[:2].tolist() == ["coiled", "coiled"]
    assert traced.reason[3:6].tolist() == ["no worm", "leaves the image", "not the usual length"]
    assert has_centerline(traced.points).tolist() == [False] * 6 + [True] * 4


def test_train_unet_ignores_scratch_that_breaks_threshold():
    *_, simulation = simulate_bouts()
    truth, images = render_frames(
        simulation, np.flatnonzero(has_centerline(simulation.centerlines_px))[:190:10]
    )
    masks = [segment_by_threshold(image) for image in images]
    for index, image in enumerate(images):
        image[70 + index] = image[:, 90 - index] = 10
    settings = UnetSettings(steps=100)
    network, binning, iou = unet.train_unet(list(zip(images[:10], masks, strict=False)), settings)
    restored_network = unet.Unet(settings.channels).load_weights(network.get_weights())
    assert iou > 0.8
    assert not has_centerline(trace(images[10:]).points).any()
    assert (
        compute_median_distance(
            trace(images[10:], restored_network.segment_image, binning).points, truth[10:]
        ).max()
        < 0.6
    )


def test_train_unet_is_deterministic_given_seed():
    image = photograph(build_sinusoidal_centerline(), (160, 160), np.random.default_rng(0))
    first_run, repeated_run, reseeded = (
        unet.train_unet(
            [(image, segment_by_threshold(image))], UnetSettings(steps=2, seed=seed)
        ).net.get_weights()
        for seed in (0, 0, 1)
    )
    assert (first_run == repeated_run).all() and (first_run != reseeded).any()


def test_trace_matches_reference_on_real_frames(shared_data):
    data_directory = shared_data / "worm_centerlines_wormpose"
    reference = read_centerlines(data_directory / "features.h5")
    traced = trace(read_frames(data_directory / "frames"))
    points = head_first(reference.time, traced.points, looks=traced.looks)
    is_in_both = has_centerline(reference.points) & has_centerline(points)
    assert is_in_both.sum() >= 0.95 * has_centerline(reference.points).sum()
    distances = np.linalg.norm(points - resample_centerlines(reference.points, 49), axis=2)[
        is_in_both
    ].mean(axis=1)
    assert np.median(distances) <= 1
    assert distances.max() < 5  # so the head is right too
    assert not has_centerline(points[[60, 80, 120, 140]]).any()  # the worm touches itself
