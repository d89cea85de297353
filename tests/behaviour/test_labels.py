from typing import get_args

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.io import savemat

from crawlers import BOUTS, simulate_bouts
from dynacomp.behaviour.labels import label_frames
from dynacomp.behaviour.settings import EthogramSettings, PostureSettings, StageAxes
from dynacomp.behaviour.stage import infer_stage_axes, map_to_image_axes
from dynacomp.core.metadata import LabelMetadata
from dynacomp.core.sheet import BehaviourColumns
from dynacomp.errors import InputError
from dynacomp.execution.stages.demo import WORMS
from dynacomp.io.containers.tree import open_container
from dynacomp.io.posture.centerlines import read_centerlines
from dynacomp.io.reading import read
from dynacomp.simulation.crawling import PIXELS_PER_MM, crawl, write_crawl
from dynacomp.simulation.worms import simulate_worm

RECORDING, STATES, SIMULATION = simulate_bouts()


def write_posture_files(directory, simulation=SIMULATION, **cells):
    files = {"centerlines": directory / "worm.wcon", "stage": directory / "stage.csv"}
    write_crawl(simulation, *files.values())
    return BehaviourColumns(**files | {"pixels_per_mm": PIXELS_PER_MM} | cells)


def compute_accuracy(labelled, states=STATES):
    return np.mean(labelled["state"].values == states)


@pytest.mark.parametrize("seed", [1, 2, 3, 4, 201, 202, 203])
def test_label_frames_recovers_demo_states(tmp_path, seed):
    worm = simulate_worm(WORMS["moving" if seed < 100 else "gfp-moving"], seed)
    simulation = crawl(worm.time, worm.state, seed)
    labelled = label_frames(
        xr.Dataset(coords={"time": worm.time}), write_posture_files(tmp_path, simulation)
    )
    assert compute_accuracy(labelled, worm.state) > 0.95
    truth = np.interp(worm.time, simulation.time, simulation.velocity)
    assert np.nanmedian(np.abs(labelled["velocity"] - truth)) < 0.01


@pytest.mark.parametrize("axes", get_args(StageAxes))
def test_label_frames_infers_any_stage_orientation(tmp_path, axes):
    rotated = SIMULATION._replace(stage_mm=map_to_image_axes(SIMULATION.stage_mm, axes))
    assert compute_accuracy(label_frames(RECORDING, write_posture_files(tmp_path, rotated))) > 0.95


def test_label_frames_uses_configured_stage_axes(tmp_path):
    labelled = label_frames(
        RECORDING, write_posture_files(tmp_path), posture=PostureSettings(stage_axes="-x,-y")
    )
    assert np.mean(labelled["state"].values[STATES == "forward"] == "reverse") > 0.95


def test_label_frames_accepts_fixed_camera_without_stage(tmp_path):
    on_plate = SIMULATION.centerlines_px + PIXELS_PER_MM * SIMULATION.stage_mm[:, None]
    row = write_posture_files(tmp_path, SIMULATION._replace(centerlines_px=on_plate), stage=None)
    assert compute_accuracy(label_frames(RECORDING, row)) > 0.95


@pytest.mark.parametrize(
    ("changes", "cells", "message"),
    [
        ({}, {"stage": None}, "If the camera follows the worm, give `stage`"),
        ({}, {"pixels_per_mm": None}, "give `pixels_per_mm`"),
        ({}, {"pixels_per_mm": 4}, r"the worm is 62\.\d mm long"),
        ({"stage_mm": 1000 * SIMULATION.stage_mm}, {}, "Check the stage's units"),
        ({"time": SIMULATION.time + 1000}, {}, "another clock: it runs from 1000 to"),
        ({"time": SIMULATION.time * 1000}, {}, "another clock|may not be seconds"),
        ({"time": SIMULATION.time / 60}, {}, "another clock"),
    ],
)
def test_label_frames_rejects_inconsistent_posture_input(tmp_path, changes, cells, message):
    with pytest.raises(InputError, match=rf"(worm\.wcon|stage\.csv): .*({message})"):
        label_frames(
            RECORDING, write_posture_files(tmp_path, SIMULATION._replace(**changes), **cells)
        )


def test_label_frames_takes_times_from_rate_stage_or_recording(tmp_path):
    np.save(tmp_path / "lines.npy", SIMULATION.centerlines_px)
    row = write_posture_files(tmp_path, centerlines=tmp_path / "lines.npy")
    assert compute_accuracy(label_frames(RECORDING, row)) > 0.95

    pd.DataFrame(SIMULATION.stage_mm, columns=["x_mm", "y_mm"]).to_csv(row.stage)
    assert (
        compute_accuracy(label_frames(RECORDING, row.model_copy(update={"posture_rate_hz": 10})))
        > 0.95
    )
    with pytest.raises(InputError, match="599 frames have no times, and the recording has 240"):
        label_frames(RECORDING, row)

    np.save(tmp_path / "traces.npy", np.random.default_rng(0).random((len(SIMULATION.time), 3)))
    cropped = read(tmp_path / "traces.npy", rate_hz=10, start_s=10, time_axis="rows")
    assert (
        compute_accuracy(label_frames(cropped, row), STATES[(4 * cropped["time"]).astype(int)])
        > 0.9
    )


def test_label_frames_reads_leifer_directory_without_extra_columns(tmp_path):
    time = RECORDING["time"].values
    centre = np.nanmean(np.nan_to_num(SIMULATION.centerlines_px, nan=256), axis=1) / PIXELS_PER_MM
    x, y = (np.interp(time, SIMULATION.time, axis) for axis in (centre + SIMULATION.stage_mm).T)
    raw = np.random.default_rng(0).uniform(100, 200, (3, len(time)))
    camera_time = SIMULATION.time + 30
    camera_time[50] = camera_time[49]
    heat_data = {"gRaw": raw, "rRaw": raw, "hasPointsTime": time + 30, "clTime": camera_time}
    savemat(tmp_path / "heatDataMS.mat", heat_data | {"behavior": {"x_pos": -y, "y_pos": x}})
    pixels = np.nan_to_num(SIMULATION.centerlines_px * 557 / PIXELS_PER_MM)
    savemat(tmp_path / "centerline.mat", {"centerline": pixels.transpose(1, 2, 0)})
    labelled = label_frames(
        read(tmp_path), BehaviourColumns(centerlines=tmp_path / "centerline.mat")
    )
    assert compute_accuracy(labelled) > 0.95


def test_label_frames_accepts_supplied_basis(tmp_path, shared_data):
    posture = PostureSettings(eigenworms=shared_data / "eigenworms_stephens/EigenWorms.csv")
    assert (
        compute_accuracy(label_frames(RECORDING, write_posture_files(tmp_path), posture=posture))
        > 0.95
    )


def test_label_frames_velocity_matches_schafer_tracker(shared_data):
    path = shared_data / "worm_centerlines_schafer/short_worm_features.mat"
    with open_container(path) as root:
        reference = root.require_node("worm/locomotion/velocity/midbody/speed").read_vector() / 1000
        time = (
            np.arange(len(reference))
            / root.require_node("info/video/resolution/fps").read_vector()[0]
        )
    computed = label_frames(xr.Dataset(coords={"time": time}), BehaviourColumns(centerlines=path))[
        "velocity"
    ]
    assert (
        pd.Series(computed).corr(pd.Series(reference)) > 0.8
    )  # theirs is of the midbody, unsmoothed
    assert np.nanmedian(computed / reference) == pytest.approx(1, abs=0.1)


def test_label_frames_labels_by_phase_basins(tmp_path):
    bouts = [bout for bout in BOUTS if bout[0] != "turn"] * 8
    recording, states, simulation = simulate_bouts(bouts)
    basins = EthogramSettings(source="basins")
    labelled = label_frames(recording, write_posture_files(tmp_path, simulation), basins)
    assert LabelMetadata.from_dataset(labelled).origin == "phase basins in worm.wcon"
    for state in ("forward", "pause"):
        assert compute_accuracy(labelled.isel(time=states == state), state) > 0.7
    assert np.isin(labelled["state"][states == "reverse"], ["reverse", ""]).mean() > 0.9
    with pytest.raises(InputError, match="needs `centerlines` or `frames`"):
        label_frames(recording.assign(velocity=labelled["velocity"]), settings=basins)


def test_label_frames_follows_source_precedence(tmp_path):
    pd.DataFrame({"state": ["Backward"] * 240}).to_csv(tmp_path / "table.csv", index=False)
    with_velocity = RECORDING.assign(velocity=("time", np.full(240, 0.1)))
    with_states = with_velocity.assign(state=("time", ["slow"] * 240))
    table_row = write_posture_files(tmp_path, behaviour=tmp_path / "table.csv")
    for recording, row, states in [
        (
            with_states,
            table_row.model_copy(update={"condition": "immobilised"}),
            {"fictive reverse"},
        ),
        (with_velocity, write_posture_files(tmp_path, condition="immobilised"), {"immobilised"}),
        (with_states, table_row, {"reverse"}),
        (with_states, write_posture_files(tmp_path), {"forward", "reverse", "turn", "pause"}),
        (with_states, BehaviourColumns(), {"slow"}),
        (with_velocity, BehaviourColumns(), {"forward"}),
        (RECORDING, BehaviourColumns(), {"moving"}),
    ]:
        assert set(label_frames(recording, row)["state"].values) == states


def test_label_frames_applies_ethogram_to_velocity_table(tmp_path):
    table = pd.DataFrame({"time_s": SIMULATION.time, "velocity (um/s)": 1000 * SIMULATION.velocity})
    table.to_csv(tmp_path / "table.csv", index=False)
    labelled = label_frames(RECORDING, BehaviourColumns(behaviour=tmp_path / "table.csv"))
    assert compute_accuracy(labelled, np.where(STATES == "turn", "pause", STATES)) > 0.95


def test_infer_stage_axes_on_real_centerlines(shared_data):
    track = read_centerlines(shared_data / "worm_centerlines_schafer/short_worm_features.mat")
    centre = track.points.mean(axis=1) / 1000
    stage = map_to_image_axes(centre, "y,-x")
    assert infer_stage_axes(track.time, track.points / 1000 - centre[:, None], stage) == "-y,x"


def test_label_frames_matches_flavell_reversals(shared_data):
    path = min((shared_data / "dag2023_flavell_moving").glob("*.h5"))
    with open_container(path) as root:
        is_reference_reversal = root.require_node("behavior/reversal_vec").read_vector() == 1
    assert is_reference_reversal.mean() > 0.15
    assert np.mean((label_frames(read(path))["state"] == "reverse") == is_reference_reversal) > 0.9
