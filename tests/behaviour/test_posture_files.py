"""Reading centerline files and stage position tables."""

import json

import numpy as np
import pytest
from scipy.io import savemat

from dynacomp.errors import InputError
from dynacomp.io.posture.centerlines import read_centerlines
from dynacomp.io.posture.wcon import write_wcon
from dynacomp.io.tables.stage_table import read_stage

POINTS = np.arange(1.0, 41).reshape(4, 5, 2)
MM_UNITS = {"t": "s", "x": "mm", "y": "mm"}
RECORD = {"id": "1", "t": [0, 1], "x": [[0, 1, 2]] * 2, "y": [[0, 0, 1]] * 2}


def write_and_read_wcon(tmp_path, records, units=MM_UNITS):
    (tmp_path / "a.wcon").write_text(json.dumps({"units": units, "data": records}), "utf-8-sig")
    return read_centerlines(tmp_path / "a.wcon")


def test_write_wcon_round_trips_missing_frame(tmp_path):
    points = np.where(np.arange(4)[:, None, None] == 2, np.nan, POINTS)
    write_wcon(tmp_path / "a.wcon", np.arange(4.0), points, "um", "worm")
    track = read_centerlines(tmp_path / "a.wcon")
    np.testing.assert_array_equal(track.points, points)
    assert (track.units_per_mm, track.is_head_first) == (1000, True)


def test_read_wcon_applies_origins_units_and_heads_and_sorts_records(tmp_path):
    late_record = {"id": "1", "t": 50, "x": [0, 1, 2], "y": [0, 0, 1000], "head": "right"}
    early_record = {
        "id": "1",
        "t": [25],
        "x": [[0, 1, 2]],
        "y": [[0] * 3],
        "ox": [1],
        "oy": [2],
        "head": "L",
    }
    units = {"t": "0.04*s", "x": "millimetres", "y": "microns", "ox": "cm", "oy": "mm"}
    track = write_and_read_wcon(tmp_path, [late_record, early_record], units)
    np.testing.assert_allclose(track.time, [1, 2])
    np.testing.assert_allclose(
        track.points, [[[10, 2], [11, 2], [12, 2]], [[2, 1], [1, 0], [0, 0]]]
    )


def test_read_wcon_without_head_labels_is_not_head_first(tmp_path):
    assert not write_and_read_wcon(tmp_path, RECORD).is_head_first


@pytest.mark.parametrize(
    ("records", "units", "cause"),
    [
        ([RECORD, RECORD | {"id": "2"}], MM_UNITS, "holds 2 animals"),
        (RECORD | {"t": [1, 0]}, MM_UNITS, "time goes from 1 to 0 s"),
        (RECORD | {"t": [0, 1, 2]}, MM_UNITS, "3 times but 2 values of x"),
        (RECORD | {"x": [0, 1], "y": [0, 1]}, MM_UNITS, "none of its 2 frames has a skeleton"),
        (RECORD, MM_UNITS | {"t": "ticks"}, "unknown unit 'ticks'"),
        ({"id": "1"}, MM_UNITS, "it has no 't'"),
    ],
)
def test_read_wcon_rejects_invalid_file(tmp_path, records, units, cause):
    with pytest.raises(InputError, match=rf"a\.wcon: .*{cause}"):
        write_and_read_wcon(tmp_path, records, units)


def test_read_centerlines_masks_zero_leifer_frames(tmp_path):
    stored_points = POINTS.transpose(1, 2, 0) * [1, 0, 1, 1]
    savemat(
        tmp_path / "centerline.mat", {"centerline": stored_points, "eigenProj": np.ones((4, 6))}
    )
    track = read_centerlines(tmp_path / "centerline.mat")
    np.testing.assert_array_equal(track.points, POINTS * [[[1]], [[np.nan]], [[1]], [[1]]])
    assert (track.default_pixels_per_mm, track.time) == (557, None)


def test_read_centerlines_loads_plain_arrays(tmp_path):
    np.save(tmp_path / "a.npy", POINTS)
    np.savez(tmp_path / "a.npz", midline=POINTS, time=[5, 6, 7, 8])
    np.savez(tmp_path / "flat.npz", midline=POINTS[..., 0])
    np.testing.assert_array_equal(read_centerlines(tmp_path / "a.npy").points, POINTS)
    assert read_centerlines(tmp_path / "a.npz").time.tolist() == [5, 6, 7, 8]
    with pytest.raises(InputError, match=r"flat\.npz: holds 0 .* midline \(4 by 5\)"):
        read_centerlines(tmp_path / "flat.npz")


@pytest.mark.parametrize(
    "text",
    [
        "time_s,x_mm,y_mm\n0,1.5,2\n0.5,1.75,-2\n",
        "\ufeffRig 2\r\n\r\nTime (ms);Y (µm);X (µm)\r\n0;2000,0;1500\r\n;;\r\n500;-2000;1750\r\n",
        "frame\tt\tStageX\tStageY\tz\n1\t0\t1.5\t2\t9\n2\t0.5\t1.75\t-2\t9\n",
    ],
)
def test_read_stage_accepts_common_table_layouts(tmp_path, text):
    (tmp_path / "stage.csv").write_bytes(text.encode())
    stage = read_stage(tmp_path / "stage.csv")
    np.testing.assert_allclose(np.column_stack(stage), [[0, 1.5, 2], [0.5, 1.75, -2]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time_s,x_steps,y_steps\n0,1,2\n1,1,2\n", "has no column `x_mm` or `x_um`"),
        ("time_s,x_mm,y_mm\n1,1,2\n0,1,2\n", "runs backwards"),
        ("time_s,x_mm,y_mm\n0,1,2\n1,lost,2\n", "'lost' is not a number"),
    ],
)
def test_read_stage_rejects_invalid_table(tmp_path, text, cause):
    (tmp_path / "stage.csv").write_text(text)
    with pytest.raises(InputError, match=rf"stage\.csv: .*{cause}"):
        read_stage(tmp_path / "stage.csv")
