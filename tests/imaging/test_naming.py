import runpy

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

import dynacomp
from dynacomp.cli import app
from dynacomp.imaging.naming.atlas import DEFAULT_ATLAS_PATH, read_atlas
from dynacomp.imaging.naming.head import Z_REFLECTION, NamedHead, destandardize_colours
from dynacomp.imaging.naming.label_transfer import name_tracks
from dynacomp.imaging.naming.names import MIN_NAME_CONFIDENCE
from dynacomp.imaging.tracking.tracks import Tracks
from studies import PROJECT

ATLAS = read_atlas()


def simulate_head(seed):
    """Sample a head from the packaged atlas. This tests registration, not real accuracy."""
    rng = np.random.default_rng(seed)
    positions, z_scores = (
        feature.mean
        + 0.7 * feature.modes @ rng.normal(size=feature.modes.shape[2])
        + 0.7
        * np.matvec(
            np.linalg.cholesky(feature.noise_covariance), rng.normal(size=feature.mean.shape)
        )
        for feature in (ATLAS.position, ATLAS.colour)
    )
    cells = rng.permutation(len(positions))[:160]
    positions = Rotation.random(rng=rng).apply(positions) + 100
    return NamedHead(
        positions[cells], 100 + 900 * destandardize_colours(z_scores)[cells], ATLAS.names[cells]
    )


HEAD = simulate_head(0)


@pytest.fixture(scope="module")
def cell_names():
    return dynacomp.name_neurons(HEAD.positions_um, HEAD.colours)


def test_name_neurons_names_simulated_head(cell_names):
    names = cell_names["name"].values
    assert (names == HEAD.names).mean() > 0.9
    assert (names == HEAD.names)[
        cell_names["confidence"].values >= MIN_NAME_CONFIDENCE
    ].mean() > 0.97
    assert (cell_names["candidates"].values[:, 0] == names)[names != ""].all()
    assert len(set(names) - {""}) == (names != "").sum()
    assert not cell_names.attrs["mirrored"]


def test_name_neurons_is_invariant_to_pose_scale_order_gain_and_mirroring(cell_names):
    order = np.random.default_rng(0).permutation(160)
    positions = 1.3 * Rotation.random(rng=1).apply(HEAD.positions_um * Z_REFLECTION)
    colours = np.column_stack([HEAD.colours * [9, 0.1, 2] + 50, np.full(160, np.nan)])
    result = dynacomp.name_neurons(positions[order], colours[order])
    assert result.attrs["mirrored"]
    assert (result["name"].values == cell_names["name"].values[order]).mean() > 0.97


def test_name_neurons_warns_and_swaps_sides_for_wrong_handedness(caplog):
    names = dynacomp.name_neurons(HEAD.positions_um, HEAD.colours, mirrored=True)["name"].values
    assert names[HEAD.names == "AVAL"].tolist() == ["AVAR"]
    assert "may be swapped" in caplog.text


def test_name_neurons_lowers_confidence_for_symmetric_head(caplog):
    positions, colours, names = ATLAS.typical_head()
    is_left = np.char.endswith(names, "L") & (positions[:, 2] < -2)
    result = dynacomp.name_neurons(
        np.vstack([positions[is_left], positions[is_left] * Z_REFLECTION]),
        np.tile(colours[is_left], (2, 1)),
    )
    assert "give `mirrored`" in caplog.text
    is_lateral = [name.endswith(("L", "R")) for name in result["name"].values]
    assert result["confidence"].values[is_lateral].max() < MIN_NAME_CONFIDENCE


@pytest.mark.parametrize(
    ("positions", "colours", "message"),
    [
        (HEAD.positions_um, HEAD.colours[:, [2, 0, 1]], "channels 2, 3 and 1 look like"),
        (np.random.default_rng(0).normal(0, [30, 8, 8], (160, 3)), HEAD.colours, "than chance"),
        (HEAD.positions_um, HEAD.colours[1:], "160 positions but 159 colours"),
        (HEAD.positions_um[:9], HEAD.colours[:9], "30 distinct positions or more, not 9"),
        (HEAD.positions_um * [1, 1, 0], HEAD.colours, "coplanar"),
        (HEAD.positions_um, HEAD.colours * [1, 0, 1], "green channel has the same value"),
    ],
    ids=["channel order", "no head", "lengths", "few", "flat", "blank channel"],
)
def test_name_neurons_rejects_invalid_heads(positions, colours, message):
    with pytest.raises(dynacomp.InputError, match=message):
        dynacomp.name_neurons(positions, colours)


def test_name_tracks_transfers_names_only_within_one_animal(cell_names):
    rng = np.random.default_rng(0)
    positions = Rotation.random(rng=rng).apply(HEAD.positions_um[:100] * [1.1, 1, -0.9])
    tracks = Tracks([], [], np.empty((0, 100, 3)), positions + rng.normal(0, 0.4, positions.shape))
    track_names = name_tracks(tracks, HEAD.positions_um, cell_names)
    assert (track_names["cell"].values == np.arange(100)).mean() > 0.95
    is_confident = track_names["confidence"].values >= MIN_NAME_CONFIDENCE
    assert is_confident.mean() > 0.6
    assert (track_names["name"].values == HEAD.names[:100])[is_confident].mean() > 0.97
    with pytest.raises(dynacomp.InputError, match="same animal"):
        name_tracks(tracks, simulate_head(1).positions_um, cell_names)


@pytest.fixture(scope="module")
def head_table():
    """Six simulated heads, most of them mirrored, with names typed in lower case."""
    frames = []
    for seed in range(1, 7):
        positions, colours, names = simulate_head(seed)
        values = np.hstack([positions * (Z_REFLECTION if seed > 2 else 1), colours])
        frame = pd.DataFrame(values, columns=["X (µm)", "y_um", "z", "Red", "g", "b"])
        frames.append(frame.assign(animal=f"w{seed}", name=np.char.lower(names)))
    return pd.concat(frames, ignore_index=True)


def run_atlas_command(table, directory, output_name="atlas.tsv"):
    table.to_csv(directory / "heads.csv", index=False, sep=";", decimal=",")
    return CliRunner().invoke(
        app, ["atlas", str(directory / "heads.csv"), "--out", directory / output_name]
    )


def test_atlas_command_writes_atlas_with_correct_handedness(head_table, tmp_path):
    assert "learnt from 6 heads" in run_atlas_command(head_table, tmp_path).output
    result = dynacomp.name_neurons(*HEAD[:2], mirrored=False, atlas=tmp_path / "atlas.tsv")
    assert (result["name"].values == HEAD.names).mean() > 0.75


@pytest.mark.parametrize(
    ("corrupt_table", "message"),
    [
        (lambda table: table.drop(columns="b"), "has no column b"),
        (lambda table: table.assign(z=table["z"].mask(table.index == 3)), "line 5 has no z_um"),
        (lambda table: table[table["animal"] < "w3"], "3 heads or more, not 2"),
        (
            lambda table: table.assign(name=table["name"].mask(table["animal"] == "w2")),
            "animal w2: only 0",
        ),
    ],
)
def test_atlas_command_rejects_invalid_tables(head_table, tmp_path, corrupt_table, message):
    result = run_atlas_command(corrupt_table(head_table), tmp_path)
    assert (result.exit_code, "heads.csv" in result.output) == (1, True)
    assert message in result.output


def test_atlas_command_does_not_overwrite_other_files(head_table, tmp_path):
    assert (
        "is not an atlas" in run_atlas_command(head_table, tmp_path, output_name="heads.csv").output
    )
    assert len(pd.read_csv(tmp_path / "heads.csv", sep=";")) == len(head_table)


def test_read_atlas_rejects_truncated_file(tmp_path):
    lines = DEFAULT_ATLAS_PATH.read_text().splitlines(keepends=True)
    (tmp_path / "cut.tsv").write_text("".join(lines[:-2]))
    with pytest.raises(dynacomp.InputError, match=r"cut\.tsv: is not an atlas"):
        read_atlas(tmp_path / "cut.tsv")


@pytest.mark.slow
def test_name_neurons_is_accurate_on_held_out_real_heads(shared_data):
    benchmark = runpy.run_path(PROJECT / "benchmarks/naming.py")
    heads, metadata = benchmark["load_heads"](shared_data / "volumes")
    cells = benchmark["cross_validate"](heads, metadata, "fold")
    assert (benchmark["compute_top_k_accuracy"](cells) >= [0.81, 0.90, 0.93]).all()
