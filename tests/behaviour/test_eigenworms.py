import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import subspace_angles

from dynacomp.behaviour.curves import compute_segment_lengths, resample_centerlines
from dynacomp.behaviour.eigenworms import (
    compute_bend,
    find_turn_mode,
    fit_eigenworms,
    project_angles,
    tangent_angles,
)
from dynacomp.errors import InputError
from dynacomp.io.containers.tree import open_container
from dynacomp.io.posture.centerlines import read_centerlines
from dynacomp.io.posture.eigenworm_basis import read_basis

BASIS_SHAPES = {
    "eigenworms_stephens/EigenWorms.csv": (100, 100),
    "eigenworms_schafer/master_eigen_worms_N2.mat": (7, 48),
    "leifer_eigenworms/eigenWorms.mat": (6, 101),
}


def build_cosine_basis(n_angles, half_periods):
    arc_positions = (np.arange(n_angles) + 0.5) / n_angles
    return np.sqrt(2 / n_angles) * np.cos(np.pi * np.outer(half_periods, arc_positions))


@given(st.floats(0.1, 6), st.floats(-4, 4), st.floats(0.01, 1000))
def test_tangent_angles_of_arc_are_linear(arc, start, radius):
    polar_angles = start + arc * np.linspace(0, 1, 2000) ** 1.3
    points = radius * np.column_stack([np.cos(polar_angles), np.sin(polar_angles)]) + 7
    expected = arc * ((np.arange(40) + 0.5) / 40 - 0.5)
    np.testing.assert_allclose(tangent_angles(points[None], 40)[0], expected, atol=1e-4)


def test_resample_centerlines_spaces_evenly_and_preserves_missing_frames():
    line = np.array([[0, 0], [1, 0], [10, 0.0]])
    points = resample_centerlines(np.stack([line, line * np.nan, line * 0, line[::-1]]), 6)
    np.testing.assert_allclose(compute_segment_lengths(points[[0, 3]]), 2)
    assert np.isnan(points[1:3]).all()


def test_fit_eigenworms_recovers_known_modes_and_variances():
    modes = build_cosine_basis(50, [3, 2, 1])
    angles = np.random.default_rng(0).normal(size=(5000, 3)) * [4, 2, 1] @ modes
    angles[::10] = np.nan
    basis, variance = fit_eigenworms(angles)
    np.testing.assert_allclose(np.abs(basis[:3] @ modes.T), np.eye(3), atol=0.03)
    np.testing.assert_allclose(variance[:4], [16, 4, 1, 0], rtol=0.06, atol=1e-9)
    assert find_turn_mode(basis) == 2


@pytest.mark.parametrize("n_angles", [25, 48, 100])
def test_compute_bend_scales_papers_projection_of_ten_to_one_radian(n_angles):
    basis = build_cosine_basis(n_angles, [2, 1, 3])
    angles = 10 * np.sqrt(n_angles / 100) * basis[[1]]
    assert compute_bend(angles, basis) == pytest.approx(1)


def test_project_angles_matches_schafer_projections(shared_data):
    path = shared_data / "worm_centerlines_schafer/short_worm_features.mat"
    basis = read_basis(shared_data / "eigenworms_schafer/master_eigen_worms_N2.mat")
    with open_container(path) as root:
        stored_projections = root.require_node("worm/posture/eigenProjection").read_numbers().T
    computed = project_angles(tangent_angles(read_centerlines(path).points, 48), basis[:6])
    assert np.isfinite(stored_projections).all(axis=1).sum() == 400
    np.testing.assert_allclose(computed, stored_projections, rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", BASIS_SHAPES)
def test_published_basis_has_turn_mode_and_spans_body_wave(shared_data, name):
    basis = read_basis(shared_data / name)
    assert basis.shape == BASIS_SHAPES[name]
    assert np.count_nonzero(np.diff(np.sign(basis[find_turn_mode(basis)]))) == 1
    points = read_centerlines(shared_data / "worm_centerlines_wormpose/features.h5").points
    fitted = fit_eigenworms(tangent_angles(points, basis.shape[1])).basis
    assert np.degrees(subspace_angles(fitted[:2].T, basis[:4].T)).max() < 20


@pytest.mark.parametrize("is_transposed", [False, True])
def test_read_basis_accepts_either_orientation(tmp_path, is_transposed):
    basis = build_cosine_basis(30, [1, 2, 3, 4])
    np.savetxt(tmp_path / "basis.txt", basis.T if is_transposed else basis)
    np.save(tmp_path / "basis.npy", basis.T if is_transposed else basis)
    for name in ("basis.txt", "basis.npy"):
        np.testing.assert_allclose(read_basis(tmp_path / name), basis)


def test_read_basis_rejects_non_orthogonal_matrix(tmp_path):
    np.save(tmp_path / "angles.npy", np.random.default_rng(0).random((5, 40)))
    with pytest.raises(InputError, match=r"angles\.npy: a basis needs 3 or more orthogonal"):
        read_basis(tmp_path / "angles.npy")
