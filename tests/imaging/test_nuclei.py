import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dynacomp
from dynacomp.imaging.spots import draw_spots, fit_spots
from dynacomp.imaging.stack import ImageStack, downsample_image
from dynacomp.simulation.microscope import Microscope
from rendered_movies import MICROSCOPE, compute_f1, sample_centres


def render_nuclei(microscope, centres, seed=0, photons=200):
    rng = np.random.default_rng(seed)
    brightness = photons * rng.lognormal(0, 0.4, len(centres))
    return microscope.render_volume(centres, brightness, rng.normal(1.6, 0.15, len(centres)), rng)


@pytest.mark.parametrize("volume_number", [1, 2])
def test_find_nuclei_is_accurate_on_real_volumes(shared_data, volume_number):
    volume = np.load(shared_data / f"volumes/real_volume_{volume_number}.npz")
    voxel_um = np.array([0.75, 0.75, 1.5])
    expected = volume["points_zyx"][:, ::-1] * voxel_um
    detected = dynacomp.find_nuclei(volume["image_czyx"][0], voxel_um)
    assert compute_f1(detected, expected[np.isfinite(expected[:, 0])], 3) >= 0.8


@pytest.mark.parametrize("voxel_um", [(0.8, 0.8, 1.5), (0.3, 0.3, 1.0), (0.4, 0.8, 2.0)])
def test_find_nuclei_returns_micrometres_for_any_voxel_size(voxel_um):
    microscope = Microscope(tuple((MICROSCOPE.field_of_view_um / voxel_um).astype(int)), voxel_um)
    centres = sample_centres(1) + microscope.field_of_view_um / 2
    assert (
        compute_f1(dynacomp.find_nuclei(render_nuclei(microscope, centres), voxel_um), centres, 0.7)
        > 0.95
    )


def test_find_nuclei_resolves_dim_nucleus_touching_bright_one():
    bright_centres = np.array([[x, y, 12.0] for x in (12, 28, 44, 60) for y in (12, 30)])
    angle, rng = np.arange(8) * np.pi / 4, np.random.default_rng(0)
    dim_centres = bright_centres + 3.2 * np.column_stack([np.cos(angle), np.sin(angle), 0 * angle])
    centres = np.vstack([bright_centres, dim_centres])
    image = MICROSCOPE.render_volume(centres, np.repeat([600, 150], 8), np.full(16, 1.6), rng)
    assert compute_f1(dynacomp.find_nuclei(image, MICROSCOPE.voxel_um), centres, 1) == 1


def test_find_nuclei_detects_nuclei_at_low_snr():
    stack = downsample_image(np.zeros(MICROSCOPE.voxel_counts[::-1]), MICROSCOPE.voxel_um)
    centres = sample_centres(1, 30) + MICROSCOPE.field_of_view_um / 2
    draw_spots(stack, centres, np.full(len(centres), 35), np.array([1.2, 1.2, 1.6]))
    image = np.random.default_rng(0).poisson(100 + stack.values)
    assert compute_f1(dynacomp.find_nuclei(image, MICROSCOPE.voxel_um), centres, 1.5) > 0.85


def test_find_nuclei_ignores_hot_pixels():
    centres = sample_centres(1) + MICROSCOPE.field_of_view_um / 2
    image = render_nuclei(MICROSCOPE, centres)
    image[:, 8::20, 8::20] += 2000
    assert compute_f1(dynacomp.find_nuclei(image, MICROSCOPE.voxel_um), centres, 1) > 0.95


def test_find_nuclei_excludes_second_animal():
    microscope = Microscope((100, 130, 18), MICROSCOPE.voxel_um)
    centres = sample_centres(2) + microscope.field_of_view_um / 2
    other_centres = sample_centres(3) + microscope.field_of_view_um / 2 + [0, 37, 0]
    detected = dynacomp.find_nuclei(
        render_nuclei(microscope, np.vstack([centres, other_centres])), microscope.voxel_um
    )
    assert compute_f1(detected, centres, 1) > 0.95


@pytest.mark.parametrize("photons", [0, 2, 300])
def test_find_nuclei_detects_nothing_in_noise(photons):
    image = np.random.default_rng(0).poisson(photons, (12, 64, 64))
    assert dynacomp.find_nuclei(image, MICROSCOPE.voxel_um).shape == (0, 3)


@pytest.mark.parametrize(
    ("shape", "voxel_um"),
    [((64, 64), (1, 1, 1))]
    + [
        ((8, 32, 32), voxel_um)
        for voxel_um in [(1, 1), (1, 0, 1), "1 1 1", (400, 400, 1500), (4e-7, 4e-7, 1e-6)]
    ],
)
def test_find_nuclei_rejects_invalid_shape_or_voxel_size(shape, voxel_um):
    with pytest.raises(dynacomp.InputError):
        dynacomp.find_nuclei(np.zeros(shape), voxel_um)


@settings(max_examples=10)
@given(
    st.floats(0, 2000), st.floats(0, 500), st.floats(3, 6), st.sets(st.integers(0, 11), max_size=1)
)
def test_fit_spots_amplitude_is_independent_of_background_and_neighbour(
    neighbour_amplitude, background, distance_um, dropped_planes
):
    z = np.delete(np.arange(12) * 1.5, list(dropped_planes))
    stack = ImageStack(
        np.full((len(z), 32, 32), background, np.float32), (*[np.arange(32) * 0.8] * 2, z)
    )
    centres, sigma_um = (
        np.array([[10, 12, 8], [10 + distance_um, 12, 8.5]]),
        np.array([1.1, 1.1, 1.5]),
    )
    draw_spots(stack, centres, np.array([100, neighbour_amplitude]), sigma_um)
    assert fit_spots(stack, centres, sigma_um).amplitudes == pytest.approx(
        [100, neighbour_amplitude], abs=0.5
    )


def test_downsample_image_drops_zero_plane_unless_background_is_zero():
    image = np.random.default_rng(0).poisson(100, (6, 32, 32))
    image[2] = 0
    assert downsample_image(image, (1, 1, 2)).axes[2].tolist() == [0, 2, 6, 8, 10]
    assert len(downsample_image(image * (image > 120), (1, 1, 2)).values) == 6


@settings(max_examples=6)
@given(st.permutations([0, 1, 2]), st.sampled_from(["u2", ">u2"]))
def test_downsample_image_averages_blocks_for_any_memory_layout(order, dtype):
    image = np.random.default_rng(0).integers(0, 4000, (5, 17, 25)).astype(dtype)
    strided_image = np.ascontiguousarray(image.transpose(order)).transpose(np.argsort(order))
    stack = downsample_image(strided_image, (0.28, 0.4, 1.5))
    means = image[:, :16, :24].reshape(5, 8, 2, 8, 3).mean(axis=(2, 4))
    np.testing.assert_allclose(stack.values, means, rtol=1e-5)
    assert [axis[0] for axis in stack.axes] == pytest.approx([0.28, 0.2, 0])
