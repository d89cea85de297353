"""Movies that are split, appended, interrupted or described by acquisition metadata."""

import struct

import h5py
import numpy as np
import pytest
import tifffile

from dynacomp import InputError
from dynacomp.core.movie_columns import MovieSource
from dynacomp.core.sheet import make_row
from dynacomp.io.checksums import compute_checksum
from dynacomp.io.movies.beads import read_bead_images
from dynacomp.io.movies.files import compute_shard_count, is_movie
from dynacomp.io.movies.movie import open_movie
from dynacomp.io.movies.tiff_directory import is_volume_directory
from dynacomp.io.readers.registry import list_source_files
from dynacomp.study.init.draft import draft_sheet

VOLUMES = np.random.default_rng(0).integers(1, 4000, (6, 2, 5, 20, 24), np.uint16)  # TCZYX
PAGES = VOLUMES.swapaxes(1, 2).reshape(-1, 20, 24)  # channels vary fastest
COLUMNS = {"voxel_um": (0.4, 0.4, 1.5), "rate_hz": 5}


def read_movie(path, **columns):
    """Return the movie, its images as TCZYX with red first, and its plane times."""
    with open_movie(MovieSource(path=path, **columns)) as movie:
        volumes = [movie.read(index) for index in range(len(movie.time))]
    return movie, np.array([volume[:2] for volume in volumes]), [volume.time for volume in volumes]


def write_nwb(path, labels, channels, optical_channels=()):
    with h5py.File(path, "w") as file:
        data = VOLUMES[:, channels].transpose(0, 4, 3, 2, 1)
        file["acquisition/CalciumImageSeries/data"] = data
        space = file.create_group("general/optophysiology/CalciumImVol")
        space["order_optical_channels/channels"] = labels
        for name, excitation_nm, emission_nm in optical_channels:
            space.create_group(name).attrs["excitation_lambda"] = excitation_nm
            space[name]["emission_lambda"] = emission_nm
    return path


@pytest.mark.parametrize(
    ("labels", "channels", "optical_channels"),
    [
        (["GFP-GCaMP", "Tag RFP-T"], [1, 0], []),
        (["Tag RFP-T", "GFP-GCaMP"], [0, 1], []),
        (["jRGECO1a", "GFP"], [1, 0], []),
        (["488-525-50m", "561-605-70m"], [1, 0], []),
        (["CyOFP1", "GCaMP6s", "mCherry"], [1, 1, 0], []),
        (["470-525-50m", "555-605-70m"], [1, 0], [("GCaMP", 470.0, 525.0), ("RFP", 555.0, 605.0)]),
    ],
)
def test_nwb_channel_names_select_red_and_green(tmp_path, labels, channels, optical_channels):
    path = write_nwb(tmp_path / "movie.nwb", labels, channels, optical_channels)
    np.testing.assert_array_equal(read_movie(path, **COLUMNS)[1], VOLUMES)


@pytest.mark.parametrize(
    ("columns", "message"), [({"red_channel": 1}, "GFP-GCaMP"), ({"planes": 4}, "`planes` is 4")]
)
def test_nwb_rejects_contradicting_column(tmp_path, columns, message):
    path = write_nwb(tmp_path / "movie.nwb", ["GFP-GCaMP", "Tag RFP-T"], [1, 0])
    with pytest.raises(InputError, match=message):
        read_movie(path, **COLUMNS, **columns)


def test_unnamed_bead_channels_follow_movie_order(tmp_path):
    path = write_nwb(tmp_path / "movie.nwb", ["GFP-GCaMP", "Tag RFP-T"], [1, 0])
    source = MovieSource(path=path, **COLUMNS)
    tifffile.imwrite(tmp_path / "beads.tif", VOLUMES[0, ::-1])
    with open_movie(source) as movie:
        projections = read_bead_images(tmp_path / "beads.tif", source, movie)
    np.testing.assert_array_equal(projections, VOLUMES[0].max(axis=1))


def write_ome(path, pages, elements, planned_count=6, uuid=0):
    xml = (
        f'<?xml version="1.0"?><OME UUID="urn:uuid:{uuid}"><Image><Pixels Type="uint16" '
        'DimensionOrder="XYCZT" SizeX="24" SizeY="20" SizeZ="5" SizeC="2" '
        f'SizeT="{planned_count}">{elements}</Pixels></Image></OME>'
    )
    tifffile.imwrite(path, pages, description=xml, metadata=None)
    return path


@pytest.mark.parametrize("missing_index", [1, 2])
def test_ome_names_missing_file(tmp_path, missing_index):
    elements = "".join(
        f'<TiffData FirstT="{2 * index}" PlaneCount="20">'
        f'<UUID FileName="m_{index}.ome.tif">urn:uuid:{index}</UUID></TiffData>'
        for index in range(3)
    )
    for index in {0, 1, 2} - {missing_index}:
        write_ome(tmp_path / f"m_{index}.ome.tif", np.split(PAGES, 3)[index], elements, uuid=index)
    with pytest.raises(InputError, match=f"missing: m_{missing_index}.ome.tif"):
        read_movie(tmp_path / "m_0.ome.tif", **COLUMNS)
    with pytest.raises(InputError, match="give this file as `path`"):
        read_movie(tmp_path, **COLUMNS)


def test_ome_plane_times_come_from_delta_t(tmp_path):
    elements = '<TiffData PlaneCount="60"/>' + "".join(
        f'<Plane TheT="{t}" TheZ="{z}" TheC="{c}" DeltaT="{1000 * t + 10 * z}" DeltaTUnit="ms"/>'
        for t, z, c in np.ndindex(6, 5, 2)
    )
    path = write_ome(tmp_path / "movie.ome.tif", PAGES, elements)
    plane_times = read_movie(path, voxel_um=COLUMNS["voxel_um"])[2]
    np.testing.assert_allclose(plane_times, np.arange(6)[:, None] + np.arange(5) / 100)
    with pytest.raises(InputError, match="`rate_hz` is 5"):
        read_movie(path, **COLUMNS)


@pytest.mark.parametrize("page_count", [50, 57])
def test_ome_stopped_early_yields_complete_volumes(tmp_path, page_count):
    elements = f'<TiffData PlaneCount="{page_count}"/>'
    path = write_ome(tmp_path / "movie.ome.tif", PAGES[:page_count], elements, planned_count=100)
    movie, images, _ = read_movie(path, **COLUMNS)
    np.testing.assert_array_equal(images, VOLUMES[:5])
    assert "5 of 100 planned" in movie.notes[0]
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(InputError, match="truncated"):
        read_movie(path, **COLUMNS)


def write_scanimage(path, first_frame=0, **settings):
    """Write `VOLUMES` with 2 flyback frames each, after ScanImage's BigTIFF header."""
    settings = {
        "LINE_FORMAT_VERSION": 1,
        "hChannels.channelSave": "[1;2]",
        "hFastZ.enable": "true",
        "hFastZ.numDiscardFlybackFrames": 2,
        "hRoiManager.scanVolumeRate": 5,
        "hStackManager.framesPerSlice": 1,
        "hStackManager.numSlices": 5,
    } | settings
    header = "".join(f"SI.{name} = {value}\n" for name, value in settings.items()).encode() + b"\0"
    frames = np.pad(VOLUMES.swapaxes(1, 2), [(0, 0), (0, 2), (0, 0), (0, 0), (0, 0)])
    with tifffile.TiffWriter(path, bigtiff=True) as writer:
        writer.filehandle.write(struct.pack("<4I", 117637889, 3, len(header), 0) + header)
        for index, page in list(enumerate(frames.reshape(-1, 20, 24)))[2 * first_frame :]:
            description = f"frameNumbers = {index // 2 + 1}\n"
            description += f"frameNumberAcquisition = {index // 2 + 1}\n"
            writer.write(page, description=description, software="SI.LINE", metadata=None)
    return path


@pytest.mark.parametrize("planes", [None, 5, 7])
def test_scanimage_flyback_frames_are_omitted(tmp_path, planes):
    path = write_scanimage(tmp_path / "movie.tif")
    _, images, plane_times = read_movie(path, voxel_um=COLUMNS["voxel_um"], planes=planes)
    np.testing.assert_array_equal(images, VOLUMES)
    np.testing.assert_allclose(plane_times[1], 0.2 + 0.2 * np.arange(5) / 7)


def test_scanimage_file_may_start_within_volume(tmp_path):
    path = write_scanimage(tmp_path / "movie.tif", first_frame=3)
    np.testing.assert_array_equal(read_movie(path, **COLUMNS)[1], VOLUMES[1:])


@pytest.mark.parametrize("is_fast", ["true", "false"])
def test_scanimage_rejects_repeated_frames(tmp_path, is_fast):
    settings = {"hStackManager.framesPerSlice": 6, "hFastZ.enable": is_fast}
    with pytest.raises(InputError, match="is a ScanImage"):
        read_movie(write_scanimage(tmp_path / "movie.tif", **settings), **COLUMNS)


@pytest.mark.parametrize(
    ("parts", "options", "columns"),
    [
        (VOLUMES.swapaxes(1, 2), {}, {"planes": 5}),
        (VOLUMES, {"compression": "zlib"}, {}),
        (VOLUMES, {"metadata": {"axes": "CZYX"}}, {}),
        (np.split(VOLUMES, 3), {}, {}),
        (PAGES.reshape(-1, 2, 20, 24), {}, {"planes": 5}),
        ([*VOLUMES, VOLUMES[0, :, :2]], {}, {}),
    ],
)
def test_appended_tiff_is_one_movie(tmp_path, parts, options, columns):
    for part in parts:
        tifffile.imwrite(tmp_path / "movie.tif", part, append=True, **options)
    images = read_movie(tmp_path / "movie.tif", **COLUMNS, **columns)[1]
    np.testing.assert_array_equal(images, VOLUMES)


def test_imagej_omitted_spacing_is_one_unless_tifffile_wrote_it(tmp_path):
    path = tmp_path / "movie.tif"
    metadata = {"axes": "TZCYX", "unit": "micron", "finterval": 0.5}
    data = VOLUMES.swapaxes(1, 2)
    tifffile.imwrite(path, data, imagej=True, resolution=(2.5, 2.5), metadata=metadata)
    with pytest.raises(InputError, match="give `voxel_um`"):
        read_movie(path)
    path.write_bytes(path.read_bytes().replace(b"ImageJ=1.11a", b"ImageJ=1.54f"))
    assert read_movie(path)[0].voxel_um == pytest.approx([0.4, 0.4, 1])


def test_one_channel_error_asks_for_second_channel(tmp_path):
    tifffile.imwrite(tmp_path / "movie.tif", VOLUMES[:, 0], imagej=True, metadata={"axes": "TZYX"})
    with pytest.raises(InputError, match="a second channel is needed"):
        read_movie(tmp_path / "movie.tif", **COLUMNS)


def write_plane_files(directory, template="T{t:05}C{c:02}Z{z:03}.tif"):
    for t, c, z in np.ndindex(VOLUMES.shape[:3]):
        name = template.format(
            t=t + 8, c=c + 1, z=z + 1, colour=("red", "green")[c], frame=5 * t + z, ms=201 * t + z
        )
        tifffile.imwrite(directory / name, VOLUMES[t, c, z])
    return directory


@pytest.mark.parametrize(
    ("template", "columns"),
    [
        ("T{t:05}C{c:02}Z{z:03}.tif", {}),
        ("worm3_z{z}_{colour}_t{t}.TIFF", {}),
        ("img_channel{c}_position0_time{t}_z{z}_{ms}msec.tif", {}),
        ("ch{c}_{frame}.tif", {"planes": 5}),
    ],
)
def test_directory_of_planes_is_ordered_by_name_fields(tmp_path, template, columns):
    write_plane_files(tmp_path, template)
    assert is_movie(make_row({"recording": "a", "path": tmp_path}))
    np.testing.assert_array_equal(read_movie(tmp_path, **COLUMNS, **columns)[1], VOLUMES)


def test_directory_of_volumes_uses_file_metadata_and_is_checksummed(tmp_path):
    metadata = {"axes": "ZCYX", "unit": "um", "spacing": 1.5, "finterval": 0.2}
    for index, volume in enumerate([*VOLUMES, VOLUMES[0, :, :3]]):
        path, data = tmp_path / f"vol_{index + 8}.tif", volume.swapaxes(0, 1)
        tifffile.imwrite(path, data, imagej=True, resolution=(2, 2), metadata=metadata)
    tifffile.imwrite(tmp_path / "beads.tif", PAGES[:2])
    movie, images, _ = read_movie(tmp_path)
    np.testing.assert_array_equal(images, VOLUMES)
    assert movie.time == pytest.approx(np.arange(6) / 5)
    assert movie.voxel_um == pytest.approx([0.5, 0.5, 1.5])
    assert is_volume_directory(tmp_path)
    assert compute_shard_count(make_row({"recording": "a", "path": tmp_path}), 5e-5) > 1
    checksums = [*map(compute_checksum, list_source_files(tmp_path))]
    tifffile.imwrite(tmp_path / "vol_10.tif", VOLUMES[0])
    assert [*map(compute_checksum, list_source_files(tmp_path))] != checksums


def test_init_drafts_one_row_for_directory(tmp_path):
    (directory := tmp_path / "data/worm1").mkdir(parents=True)
    write_plane_files(directory)
    draft = draft_sheet(tmp_path / "data", tmp_path)
    assert [row["path"] for row in draft.rows] == ["../data/worm1"]
    assert not draft.skipped


def test_directory_omits_incomplete_last_volume(tmp_path):
    (write_plane_files(tmp_path) / "T00013C02Z005.tif").unlink()
    movie, images, _ = read_movie(tmp_path, **COLUMNS)
    np.testing.assert_array_equal(images, VOLUMES[:5])
    assert "incomplete" in movie.notes[0]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("T00010*", "volume 10;"), ("T00009C02Z003*", "volume 9, channel 2, plane 3;")],
)
def test_directory_names_missing_file(tmp_path, pattern, message):
    for file in write_plane_files(tmp_path).glob(pattern):
        file.unlink()
    with pytest.raises(InputError, match=f"no file for {message}"):
        read_movie(tmp_path, **COLUMNS)


def test_directory_rejects_unlabelled_numbers(tmp_path):
    with pytest.raises(InputError, match="do not label"):
        read_movie(write_plane_files(tmp_path, "{t}_{c}_{z}.tif"), **COLUMNS)


def test_directory_does_not_concatenate_separate_movies(tmp_path):
    for index in (1, 2):
        tifffile.imwrite(tmp_path / f"stack{index}.tif", VOLUMES)
    assert not is_volume_directory(tmp_path)
    with pytest.raises(InputError, match="holds 6 volumes"):
        read_movie(tmp_path, **COLUMNS)


@pytest.mark.parametrize("is_interleaved", [False, True])
def test_leifer_line_layout_is_detected(tmp_path, is_interleaved):
    y, x = np.indices((64, 64))
    spot = np.exp(-((x - 30) ** 2 + (y - 20) ** 2) / 18)
    means = 100 + np.multiply.outer([200, 60], spot)
    frames = np.random.default_rng(0).poisson(means, (15, 2, 64, 64)).astype("<u2")
    stored_frames = frames.swapaxes(1, 2) if is_interleaved else frames
    stored_frames.tofile(tmp_path / "sCMOS_Frames_U16_128x64.dat")
    counter = np.arange(15)
    np.savetxt(tmp_path / "framesDetails.txt", np.c_[counter / 25, counter], header="time")
    scan = np.c_[counter, counter % 5, np.ones(15), counter // 5]
    np.savetxt(tmp_path / "other-frameSynchronous.txt", scan, header="frame")
    expected = frames.reshape(3, 5, 2, 64, 64).swapaxes(1, 2)
    np.testing.assert_array_equal(read_movie(tmp_path, **COLUMNS)[1], expected)
