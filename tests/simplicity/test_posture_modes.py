import numpy as np
import pytest
from scipy.spatial import KDTree

import dynacomp
from dynacomp import InputError

ARC_LENGTH = (np.arange(100) + 0.5) / 100


def build_centerlines(amplitudes, headings):
    """Return centerlines 60 pixels long, whose tangent angles are cosine series of `amplitudes`."""
    cosine_basis = np.cos(np.pi * np.outer(np.arange(amplitudes.shape[1]) + 1, ARC_LENGTH))
    z = np.cumsum(0.6 * np.exp(1j * (amplitudes @ cosine_basis + headings[:, None])), axis=1)
    z = np.pad(z, ((0, 0), (1, 0)))
    z += 45 + 45j - z.mean(axis=1, keepdims=True)
    return np.stack([z.real, z.imag], axis=-1)


def render_image(centerline):
    pixel_coordinates = np.indices((90, 100))[::-1].transpose(1, 2, 0)
    return 200 - 120 * np.clip(
        3 - KDTree(centerline).query(pixel_coordinates, distance_upper_bound=4)[0], 0, 1
    )


def test_posture_modes_recovers_variances_and_needs_more_pixel_modes():
    rng = np.random.default_rng(0)
    mode_sds = np.array([0.6, 0.5, 0.4, 0.3, 0.2])
    amplitudes = (
        np.linalg.qr(np.c_[np.ones(150), rng.normal(size=(150, 5))])[0][:, 1:] * mode_sds * 12
    )
    modes = dynacomp.posture_modes(build_centerlines(amplitudes, rng.uniform(0, 7, 150)))
    np.testing.assert_allclose(
        modes["captured"][:5], np.cumsum(mode_sds**2) / (mode_sds @ mode_sds), 1e-3
    )
    assert modes.four_image_modes < 0.6
    assert modes.image_modes_for_95 > 20


def test_posture_modes_aligns_images_for_position_and_heading():
    rng = np.random.default_rng(1)
    centerlines = build_centerlines(
        np.tile([[0.2, 0.7], [0.2, -0.7]], (10, 1)), rng.uniform(0, 7, 20)
    )
    centerlines += rng.uniform(-8, 8, (20, 1, 2))
    modes = dynacomp.posture_modes(centerlines, map(render_image, centerlines))
    assert modes["image_captured"][0] > 0.98


def test_posture_modes_rejects_images_that_mismatch_centerlines():
    centerlines = build_centerlines(np.random.default_rng(2).normal(0, 0.4, (12, 3)), np.zeros(12))
    images = list(map(render_image, centerlines))
    with pytest.raises(InputError, match="11 images for 12"):
        dynacomp.posture_modes(centerlines, images[:-1])
    with pytest.raises(InputError, match="lies on the worm in only"):
        dynacomp.posture_modes(centerlines[..., ::-1], images)
