import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile

import dynacomp
from dynacomp import InputError
from dynacomp.behaviour.labels import label_frames
from dynacomp.core.movie_columns import MovieSource, NeuropalColumns
from dynacomp.core.sheet import BehaviourColumns, TraceColumns
from dynacomp.execution.stages import nuclei as stage
from dynacomp.imaging import point_tables
from dynacomp.imaging.calibration import survey_movie
from dynacomp.imaging.clock_synchronization import fit_camera_clock
from dynacomp.imaging.colours import name_cells
from dynacomp.imaging.curation import build_movie_recording, curate_tracks
from dynacomp.imaging.extraction import measure_volumes
from dynacomp.imaging.naming.atlas import read_atlas
from dynacomp.imaging.traces import FATE_LABELS, pivot_by_track
from dynacomp.imaging.track_assignment import track_nuclei
from dynacomp.io.movies.movie import open_movie
from dynacomp.io.netcdf import read_dataset
from dynacomp.simulation import movies
from dynacomp.simulation.microscope import Microscope
from dynacomp.study.init.draft import draft_sheet
from dynacomp.study.inspection import describe_file
from rendered_movies import (
    MICROSCOPE,
    MIRRORED_SETUP,
    RATE_HZ,
    correlate_with_truth,
    render_small_movie,
    sample_centres,
)

SHIFTED_SETUP = movies.ImagingSetup(MICROSCOPE, green_shift_um=(2.5, -1), dropped_fraction=0)


def write_movie(path, volumes):
    movies.write_hyperstack(path, volumes, len(volumes), MICROSCOPE, RATE_HZ)
    return path


@pytest.fixture(scope="module")
def rendered_movie():
    return render_small_movie(MIRRORED_SETUP)


@pytest.fixture(scope="module")
def source(rendered_movie, tmp_path_factory):
    directory = tmp_path_factory.mktemp("movie")
    beads = write_movie(directory / "beads.tif", [movies.render_beads(MIRRORED_SETUP, 0, 20)[None]])
    return MovieSource(
        path=write_movie(directory / "movie.tif", rendered_movie.volumes), beads=beads
    )


@pytest.fixture(scope="module")
def tracked(source):
    with open_movie(source) as movie:
        survey = survey_movie(movie, source)
        return track_nuclei(measure_volumes(movie, survey, range(40), 2), survey)


@pytest.fixture(scope="module")
def recording(tracked, source):
    return build_movie_recording(curate_tracks(tracked, None, None), TraceColumns(path=source.path))


def test_recording_recovers_activity_despite_motion_dropped_planes_and_flash(
    recording, rendered_movie
):
    assert np.quantile(correlate_with_truth(recording, rendered_movie.activity), 0.2) > 0.9
    assert recording["green"][7].isnull().all()
    assert recording["green"].isnull().mean() < 0.1
    assert not recording["named"].any()


def test_curate_tracks_maps_tracks_one_to_one_to_neurons(tracked, rendered_movie):
    curated = curate_tracks(tracked, None, None)
    used_nuclei = curated.isel(nucleus=curated["fate"].values == 0)
    true_positions = (
        np.array(rendered_movie.poses)[used_nuclei["seen_in"]] + MICROSCOPE.field_of_view_um / 2
    )
    neuron_indices = np.linalg.norm(
        true_positions - used_nuclei["position_um"].values[:, None], axis=2
    ).argmin(axis=1)
    assert len(set(zip(used_nuclei["track"].values, neuron_indices, strict=True))) == len(
        set(neuron_indices)
    )


def test_extract_traces_corrects_channel_shift_without_beads(tmp_path):
    stationary = render_small_movie(SHIFTED_SETUP, 30, motion_amplitude=0)
    path = write_movie(tmp_path / "still.tif", stationary.volumes[:, :, ::-1])
    recording = dynacomp.extract_traces(path, red_channel=2, animal="w")
    assert recording.sizes == {"time": 30, "neuron": stationary.activity.shape[1]}
    assert np.median(correlate_with_truth(recording, stationary.activity)) > 0.95
    assert recording["green"].isnull().mean() < 0.02
    assert recording.attrs["animal"] == "w"


def test_extract_traces_handles_bidirectional_scan(rendered_movie, source, tmp_path):
    volumes = rendered_movie.volumes[:20].copy()
    volumes[1::2] = volumes[1::2, ::-1]
    recording = dynacomp.extract_traces(
        write_movie(tmp_path / "a.tif", volumes), beads=source.beads
    )
    assert recording.sizes["neuron"] == rendered_movie.activity.shape[1]
    assert recording["green"].isnull().mean() < 0.15
    assert np.quantile(correlate_with_truth(recording, rendered_movie.activity[:20]), 0.2) > 0.9


def test_build_movie_recording_rejects_swapped_channels(tracked, source):
    swapped = tracked.assign(red=tracked["green"].clip(1), green=tracked["red"])
    with pytest.raises(InputError, match="red_channel"):
        build_movie_recording(curate_tracks(swapped, None, None), TraceColumns(path=source.path))


def test_extract_traces_rejects_misaligned_channels(rendered_movie, tmp_path):
    flipped = rendered_movie.volumes[:4].copy()
    flipped[:, :, 1] = flipped[:, :, 1, :, ::-1]
    with pytest.raises(InputError, match=r"not aligned.*set `beads`"):
        dynacomp.extract_traces(write_movie(tmp_path / "turned.tif", flipped))


def test_extract_traces_rejects_pure_noise(tmp_path):
    noise = np.random.default_rng(0).poisson(100, (6, 10, 2, 48, 48)).astype(np.uint16)
    with pytest.raises(InputError, match=r"noise.tif: cannot be tracked.*0 nuclei"):
        dynacomp.extract_traces(write_movie(tmp_path / "noise.tif", noise))


def test_extract_traces_rejects_unrelated_spots(tmp_path):
    clouds = [sample_centres(seed) for seed in range(12)]
    neuron_indices = [np.full(len(cloud), -1) for cloud in clouds]
    volumes = list(movies.render_movie(SHIFTED_SETUP, clouds, neuron_indices, np.ones((12, 1)), 0))
    with pytest.raises(InputError, match=r"spots.tif: cannot"):
        dynacomp.extract_traces(write_movie(tmp_path / "spots.tif", volumes))


def test_curate_tracks_excludes_merged_nuclei_and_brightness_outliers(tracked):
    modified = tracked.copy(deep=True)
    first_index, second_index, third_index = np.flatnonzero(tracked["seen_in"] == 20)[:3]
    modified["expected_um"][20, tracked["track"][second_index]] = tracked["position_um"][
        first_index
    ]
    modified["track"][second_index] = -1
    modified["red"][third_index] *= 2
    fates = curate_tracks(modified, None, None)["fate"].values[
        [first_index, second_index, third_index]
    ]
    assert [FATE_LABELS[status] for status in fates] == ["merged", "no track", "wrong brightness"]


def curate_with_corrections(tracked, directory, *rows, tracking_code=None):
    header = "Action;Track;Other;First volume;Last volume;x;y;z;Name;tracking;notes"
    lines = [
        row + ";" * (9 - row.count(";")) + f"{tracking_code or tracked.attrs['tracking']};"
        for row in rows
    ]
    (directory / "corrections.csv").write_text("\n".join([header, *lines, ""]))
    return curate_tracks(tracked, None, directory / "corrections.csv")


def pivot_red_values(curated):
    return pivot_by_track(curated, "red", curated["track"].values >= 0)


def test_curate_tracks_applies_corrections_in_order(tracked, tmp_path):
    red_before = pivot_red_values(tracked)
    x, y, z = (
        point_tables.build_track_table(curate_tracks(tracked, None, None))
        .query("track == 9 and Frame == 4")[["axis-3", "axis-2", "axis-1"]]
        .iloc[0]
    )
    rows = ["swap;1;2;10;19", "Drop;3;;30", "drop;;;0;1", "drop;4;;20", "merge;4;5"]
    rows += [f"place;8;;3;;{x};{y};{z}", "name;6;;;;;;;AVAL", "name;7;;;;;;;aval"]
    curated = curate_with_corrections(tracked, tmp_path, *rows)
    red_after = pivot_red_values(curated)
    np.testing.assert_array_equal(red_after[10:20, [0, 1]], red_before[10:20, [1, 0]])
    np.testing.assert_array_equal(red_after[20:, [0, 1, 3]], red_before[20:, [0, 1, 4]])
    assert np.isnan(
        [*red_after[30:, 2], *red_after[:2].ravel(), *red_after[:, 4], red_after[3, 8]]
    ).all()
    assert red_after[3, 7] == red_before[3, 8]
    recording = build_movie_recording(curated, TraceColumns(path="movie"))
    assert recording["neuron"][recording["named"]].values.tolist() == ["AVAL"]
    assert "track_6" in recording["neuron"] and "track_7" not in recording["neuron"]


@pytest.mark.parametrize(
    ("row", "tracking_code", "message"),
    [
        ("swap;1;2", "zzzz", "tracked again"),
        ("swap;1;2", " ", "needs a column `tracking`"),
        ("swap;1", None, "line 2: `swap` needs other"),
        ("swop;1;2", None, "line 2: the action 'swop'"),
        ("drop;999", None, "line 2: there is no track 999"),
        ("drop;1;;30;40", None, "line 2: volumes 30 to 40"),
        ("place;1;;3;;0;0;0", None, "line 2: no nucleus"),
        ("place;1;;3;9;0;0;0", None, "line 2: `place` is for one volume"),
    ],
)
def test_curate_tracks_rejects_invalid_correction(tracked, tmp_path, row, tracking_code, message):
    with pytest.raises(InputError, match=f"corrections.csv: .*{message}"):
        curate_with_corrections(tracked, tmp_path, row, tracking_code=tracking_code)


def test_build_track_table_coordinates_index_image(tracked, rendered_movie):
    table = point_tables.build_track_table(curate_tracks(tracked, None, None)).query(
        "fate == 'used'"
    )
    t, z, y, x = table[[f"axis-{axis}" for axis in range(4)]].to_numpy().round().astype(int).T
    assert np.corrcoef(rendered_movie.volumes[t, z.clip(0, 17), 0, y, x], table["red"])[0, 1] > 0.9


def test_fit_camera_clock_aligns_labels_with_movie(recording, tmp_path):
    flash_s, offset_s = (7 + 10 / 18) / RATE_HZ, 3.0  # the first of its planes was dropped
    time = np.arange(0, 26, 0.04)
    is_flash = (time + 0.04 > flash_s + offset_s) & (time < flash_s + offset_s + 0.1)
    frames = (
        np.random.default_rng(0).poisson(100, (len(time), 16, 16)) + 100 * is_flash[:, None, None]
    )
    tifffile.imwrite(tmp_path / "frames.tif", frames.astype(np.uint8))
    rows = (
        f"{time_s:.2f},{'forward' if time_s < 10.1 + offset_s else 'reverse'}\n" for time_s in time
    )
    (tmp_path / "states.csv").write_text("time_s,state\n" + "".join(rows))
    row = BehaviourColumns(
        frames=tmp_path / "frames.tif", posture_rate_hz=25, behaviour=tmp_path / "states.csv"
    )
    clock = fit_camera_clock(recording, row)
    assert clock["offset_s"] == pytest.approx(offset_s, abs=0.04)
    labels = label_frames(recording.assign_attrs(camera_clock=clock), row)
    assert ((labels["state"] == "forward") == (recording["time"] < 10.1)).all()


def test_find_nuclei_stage_resumes_from_checkpoint(source, tracked, tmp_path, monkeypatch):
    stage.write_survey(source, tmp_path / "survey.nc", tmp_path / "beads.csv")
    requested_blocks = []

    def interrupt_second_call(movie, survey, volumes, threads):
        requested_blocks.append(volumes)
        if len(requested_blocks) == 2:
            raise KeyboardInterrupt
        return measure_volumes(movie, survey, volumes, threads)

    monkeypatch.setattr(stage, "VOLUMES_PER_CHECKPOINT", 3)
    monkeypatch.setattr(stage, "measure_volumes", interrupt_second_call)
    arguments = (source, tmp_path / "survey.nc", 5, 5, 1, tmp_path / "5.nc")
    with pytest.raises(KeyboardInterrupt):
        stage.find_nuclei(*arguments)
    stage.find_nuclei(*arguments)
    assert [block.start for block in requested_blocks] == [32, 35, 35, 38]
    expected_green = tracked["green"].values[tracked["seen_in"] >= 32]
    np.testing.assert_array_equal(read_dataset(tmp_path / "5.nc")["green"], expected_green)
    with open_movie(source) as movie:  # the table of beads that was written can be read back
        survey = survey_movie(movie, source.model_copy(update={"beads": tmp_path / "beads.csv"}))
    assert survey["miss_px"].max() < 1


def test_name_cells_recovers_channel_order(tmp_path):
    head, microscope = (
        read_atlas().typical_head(),
        replace(Microscope(), voxel_counts=(140, 56, 24)),
    )
    centres, atlas_indices = movies.sample_nuclei(head.positions_um, 0)
    image = movies.render_neuropal_volume(microscope, centres, head.colours[atlas_indices], 0)
    movies.write_hyperstack(tmp_path / "colours.tif", [image[:, [2, 0, 1, 3]]], 1, microscope)
    cells = name_cells(tmp_path / "colours.tif", NeuropalColumns())
    true_positions = centres - centres.mean(axis=0) + microscope.field_of_view_um / 2
    nearest = np.linalg.norm(cells["position_um"].values[:, None] - true_positions, axis=2).argmin(
        axis=1
    )
    assert np.mean(cells["name"].values == head.names[atlas_indices][nearest]) > 0.9
    assert "[2, 3, 1]" in cells.attrs["note"]


def test_draft_sheet_and_describe_support_movies(source, rendered_movie, tmp_path):
    volumes = rendered_movie.volumes[:3]
    for name in ("worm1", "worm2", "worm1_neuropal", "sub/worm3_green", "sub/worm3_red"):
        write_movie(tmp_path / f"{name}.tif", volumes[:, :, :1] if "worm3" in name else volumes)
    tifffile.imwrite(tmp_path / "worm2.tif", volumes)
    tifffile.imwrite(tmp_path / "brightfield.tif", volumes[0, :, 0])
    shutil.copy(source.beads, tmp_path / "beads.tif")
    (tmp_path / "worm1_states.csv").write_text("state\nforward\nforward\nreverse\n")
    draft_result = draft_sheet(tmp_path, tmp_path)
    rows = {Path(row["path"]).stem: row for row in draft_result.rows}
    assert draft_result.system == "worm" and rows.keys() == {"worm1", "worm2", "worm3_green"}
    assert {row["beads"] for row in draft_result.rows} == {"../beads.tif"}
    assert [row.get("neuropal") for row in rows.values()] == ["../worm1_neuropal.tif", None, None]
    assert rows["worm1"]["behaviour"] == "../worm1_states.csv"
    assert rows["worm3_green"]["red"] == "../sub/worm3_red.tif"
    assert rows["worm2"]["voxel_um"] == rows["worm2"]["rate_hz"] == ""
    assert [line.partition(":")[0] for line in draft_result.skipped] == ["brightfield.tif"]
    description = describe_file(tmp_path / "worm1.tif", beads=source.beads)
    assert "3 of 96 × 56 × 18 voxels" in description and "mirrored channels" in description


def test_measure_accepts_movie(source):
    settings = {"method": "pca", "window_s": 5, "latent_dims": [2], "seeds": [0], "progress": False}
    result = dynacomp.measure(source.path, beads=source.beads, **settings)
    assert result.sizes["window"] >= 3 and np.isfinite(result["mse"]).all()
