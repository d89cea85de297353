import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dynacomp.behaviour.ethogram import compute_ethogram
from dynacomp.behaviour.settings import EthogramSettings
from dynacomp.behaviour.velocity import compute_signed_velocity
from dynacomp.core.timestamps import resample_series

RATE_HZ = 4
SETTINGS = EthogramSettings()


def build_series(*bouts):
    values = np.repeat(
        [value for value, _ in bouts], [round(RATE_HZ * duration_s) for _, duration_s in bouts]
    )
    return np.arange(len(values)) / RATE_HZ, values


def encode_bouts(states):
    starts = np.flatnonzero(np.append(True, states[1:] != states[:-1]))
    return list(zip(states[starts], np.diff([*starts, len(states)]) / RATE_HZ, strict=True))


def test_compute_ethogram_classifies_by_velocity():
    time, velocity = build_series((0.1, 5), (0.009, 5), (-0.009, 5), (-0.011, 5))
    states = compute_ethogram(time, velocity, SETTINGS)
    assert encode_bouts(states) == [("forward", 5), ("pause", 10), ("reverse", 5)]


def test_compute_ethogram_merges_short_bouts_except_reversals():
    time, velocity = build_series((0.1, 5), (0, 2), (-0.1, 0.5), (0.1, 5), (0, 2.5), (0.1, 5))
    assert encode_bouts(compute_ethogram(time, velocity, SETTINGS)) == [
        *[("forward", 6), ("reverse", 1.5), ("forward", 5), ("pause", 2.5), ("forward", 5)]
    ]


@pytest.mark.parametrize("bend_sign", [1, -1])
def test_compute_ethogram_labels_turns_in_stationary_frames_only(bend_sign):
    time, velocity = build_series((0.1, 40), (0, 8), (0.1, 40))
    _, bend = build_series((0, 36), (bend_sign, 8), (0, 44))
    assert encode_bouts(compute_ethogram(time, velocity, SETTINGS, bend))[:3] == [
        *[("forward", 40), ("turn", 4), ("pause", 4)]
    ]
    override_settings = EthogramSettings(turn_overrides_forward=True)
    assert encode_bouts(compute_ethogram(time, velocity, override_settings, bend))[:2] == [
        ("forward", 36),
        ("turn", 8),
    ]


def test_compute_ethogram_applies_absolute_turn_threshold():
    time, bend = build_series((1.2, 10), (0, 5), (-1.2, 10))
    states = compute_ethogram(time, np.zeros(len(time)), SETTINGS, bend)
    assert encode_bouts(states) == [("turn", 10), ("pause", 5), ("turn", 10)]


def test_compute_ethogram_bridges_only_short_gaps():
    time, velocity = build_series((0.1, 5), (np.nan, 0.5), (0.1, 5), (np.nan, 3), (0.1, 5))
    states = compute_ethogram(time, velocity, SETTINGS)
    assert encode_bouts(states) == [("forward", 10.5), ("", 3), ("forward", 5)]


def test_compute_ethogram_splits_bouts_at_stretch_boundaries():
    time, velocity = build_series((0.1, 5), (0, 4), (-0.1, 5))
    states = compute_ethogram(
        time, velocity, SETTINGS, stretch=(np.arange(len(time)) >= 28).astype(int)
    )
    assert encode_bouts(states) == [("forward", 7), ("reverse", 7)]


@given(st.lists(st.tuples(st.sampled_from([-0.1, 0, 0.1]), st.floats(0.25, 6)), min_size=1))
def test_compute_ethogram_leaves_only_reversals_short(bouts):
    time, velocity = build_series(*bouts, (0.1, 3))
    states = compute_ethogram(time, velocity, SETTINGS)
    assert all(seconds >= 2.5 for state, seconds in encode_bouts(states) if state != "reverse")
    assert (states[velocity < 0] == "reverse").all()


@given(st.floats(0, 6.3), st.floats(-0.3, 0.3), st.floats(0, 1))
def test_compute_signed_velocity_is_invariant_to_camera_motion(angle, speed, tracking_gain):
    time = np.arange(60) / 10 + np.random.default_rng(0).uniform(0, 0.02, 60)
    heading, normal = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    centre = time[:, None] * (speed * heading + 0.05 * normal)
    points = ((1 - tracking_gain) * centre)[:, None] + np.linspace(0.5, -0.5, 9)[:, None] * heading
    velocity = compute_signed_velocity(time, points, tracking_gain * centre, 0.5, 1.0)
    np.testing.assert_allclose(velocity, speed, atol=1e-9)


def test_resample_series_returns_nan_in_gaps_and_out_of_range():
    time = np.array([0, 1, 2, 10, 11, 12.0])
    resampled = resample_series(
        time, 2 * time[:, None], np.array([-3, 1.5, 6, 10.25, 15]), bridge_s=1
    )
    np.testing.assert_array_equal(resampled[:, 0], [np.nan, 3, np.nan, 20.5, np.nan])
