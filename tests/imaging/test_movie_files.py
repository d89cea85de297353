"""Reading volumetric movies from TIFF, NWB, HDF5 and the Leifer lab's raw frames."""

import json
import tracemalloc

import h5py
import numpy as np
import pytest
import tifffile

from dynacomp import InputError
from dynacomp.core.movie_columns import MovieSource
from dynacomp.core.sheet import make_row
from dynacomp.io.movies.files import is_movie
from dynacomp.io.movies.movie import open_movie
from dynacomp.io.readers.registry import list_source_files

VOLUMES = np.random.default_rng(0).integers(1, 4000, (7, 2, 5, 20, 24), np.uint16)  # TCZYX
VOXEL_UM = (0.4, 0.5, 1.5)
SHEET_COLUMNS = {"voxel_um": VOXEL_UM, "rate_hz": 4}
OME_METADATA = {
    "PhysicalSizeX": 400,
    "PhysicalSizeXUnit": "nm",
    "PhysicalSizeY": 0.5,
    "PhysicalSizeZ": 1.5,
}


def write_imagej(path, volumes=VOLUMES, **options):
    metadata = {"axes": "TZCYX", "unit": "um", "spacing": 1.5, "finterval": 250, "tunit": "ms"}
    tifffile.imwrite(
        path, volumes.swapaxes(1, 2), imagej=True, resolution=(2.5, 2), metadata=metadata, **options
    )
    return {}


def write_imagej_over_4_gb(path):
    return write_imagej(path, truncate=True, byteorder=">")


def write_compressed_ome(path):
    times = {"DeltaT": (np.arange(70) / 40).tolist()}
    metadata = OME_METADATA | {
        "axes": "TCZYX",
        "Plane": times,
        "Channel": {"Name": ["GCaMP6s", "tagRFP"]},
    }
    tifffile.imwrite(path, VOLUMES[:, ::-1], ome=True, compression="zlib", metadata=metadata)
    return {"red_channel": 2}


def write_channel_first_ome(path):
    metadata = OME_METADATA | {"axes": "CTZYX", "TimeIncrement": 0.25}
    tifffile.imwrite(path, VOLUMES.swapaxes(0, 1), ome=True, metadata=metadata)
    return {}


def write_flat_tiff_per_channel(path):
    for file, channel in ((path.with_name("red.btf"), 0), (path, 1)):
        tifffile.imwrite(file, VOLUMES[:, channel].reshape(-1, 20, 24), bigtiff=True, metadata=None)
    return SHEET_COLUMNS | {"red": path.with_name("red.btf"), "planes": 5}


def write_unlabelled_tiff(path):
    tifffile.imwrite(path, VOLUMES)
    return SHEET_COLUMNS


def write_nwb(path):
    with h5py.File(path, "w") as file:
        file.attrs["nwb_version"] = "2.6.0"
        file["general/optophysiology/volume/grid_spacing"] = VOXEL_UM
        series = file.create_group("acquisition/CalciumImageSeries")
        series.create_dataset("data", data=VOLUMES.transpose(0, 4, 3, 2, 1), compression="gzip")
        series["imaging_volume"] = h5py.SoftLink("/general/optophysiology/volume")
        series.create_dataset("starting_time", data=0.0).attrs["rate"] = 4.0
        file["acquisition/NeuroPALImageRaw/data"] = np.zeros((24, 20, 5, 4))
    return {}


def write_nwb_without_version_or_link(path):
    with h5py.File(path, "w") as file:
        file["general/optophysiology/volume/grid_spacing"] = VOXEL_UM
        file["acquisition/CalciumImageSeries/data"] = VOLUMES.transpose(0, 4, 3, 2, 1)
    return {"rate_hz": 4}


def write_zephir(path):
    with h5py.File(path, "w") as file:
        file["data"], file["times"] = VOLUMES, np.arange(7) / 4
    return {"voxel_um": "0,4 x 0,5 x 1,5 µm"}


@pytest.mark.parametrize(
    "write",
    [
        write_imagej,
        write_imagej_over_4_gb,
        write_compressed_ome,
        write_channel_first_ome,
        write_flat_tiff_per_channel,
        write_unlabelled_tiff,
        write_nwb,
        write_nwb_without_version_or_link,
        write_zephir,
    ],
)
def test_open_movie_reads_every_layout_identically(tmp_path, write):
    columns = write(path := tmp_path / "movie")
    assert is_movie(make_row({"recording": "a", "path": path}))
    with open_movie(MovieSource(path=path, **columns)) as movie:
        assert movie.voxel_um == pytest.approx(VOXEL_UM)
        assert movie.time == pytest.approx(np.arange(7) / 4)
        for volume in (6, 0):
            np.testing.assert_array_equal(movie.read(volume)[:2], VOLUMES[volume])


def test_open_movie_reads_and_lists_multi_file_ome_tiff(tmp_path):
    blocks = "".join(
        f'<TiffData FirstT="{4 * index}" PlaneCount="{40 - 10 * index}">'
        f'<UUID FileName="{index}.ome.tif">urn:uuid:{index}</UUID></TiffData>'
        for index in (0, 1)
    )
    for index, volume_chunk in enumerate((VOLUMES[:4], VOLUMES[4:])):
        xml = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{index}"><Image>'
            '<Pixels DimensionOrder="XYZCT" '
            f'Type="uint16" SizeX="24" SizeY="20" SizeZ="5" SizeC="2" SizeT="7">{blocks}'
            "</Pixels></Image></OME>"
        )
        pages = volume_chunk.reshape(-1, 20, 24)
        tifffile.imwrite(tmp_path / f"{index}.ome.tif", pages, description=xml, metadata=None)
    source = MovieSource(path=tmp_path / "0.ome.tif", **SHEET_COLUMNS)
    assert [file.name for file in list_source_files(source.path)] == ["0.ome.tif", "1.ome.tif"]
    with open_movie(source) as movie:
        np.testing.assert_array_equal(movie.read(5)[:2], VOLUMES[5])
    (tmp_path / "1.ome.tif").unlink()
    with pytest.raises(InputError, match="missing"), open_movie(source):
        pass


def test_open_movie_sorts_leifer_frames_by_depth_with_dropped_frames(tmp_path):
    volume = np.repeat(np.arange(7), 5)
    plane = np.where(volume % 2, 4 - np.arange(35) % 5, np.arange(35) % 5)
    frame_counter = 1000 + np.arange(35)
    stored_frames = np.setdiff1d(
        np.arange(3, 35), [17]
    )  # starts within a volume, and drops a frame
    VOLUMES[volume, :, plane][stored_frames].tofile(tmp_path / "sCMOS_Frames_U16_40x24.dat")
    details = np.column_stack(
        [50 + stored_frames / 20, frame_counter[stored_frames] + (stored_frames == 27)]
    )
    scan = np.column_stack([frame_counter, 2 + 0.075 * plane, 1 - 2 * (volume % 2), volume])
    np.savetxt(tmp_path / "framesDetails.txt", details, header="Timestamp\tframeCount")
    np.savetxt(tmp_path / "other-frameSynchronous.txt", np.delete(scan, 22, 0), header="Frame")
    (tmp_path / "zScan.json").write_text(json.dumps({"V/um": 0.05}))
    assert len(list_source_files(tmp_path)) == 4
    with open_movie(MovieSource(path=tmp_path)) as movie:
        assert movie.voxel_um == pytest.approx([0.42, 0.42, 1.5])
        assert movie.time == pytest.approx(0.2 + np.arange(6) / 4)
        for complete_volume in (1, 2, 4, 5):
            np.testing.assert_array_equal(
                movie.read(complete_volume - 1)[:2], VOLUMES[complete_volume]
            )
        assert movie.read(2).z_um == pytest.approx([0, 1.5, 4.5, 6])
    (tmp_path / "framesDetails.txt").unlink()
    with pytest.raises(InputError, match="framesDetails"), open_movie(MovieSource(path=tmp_path)):
        pass


def test_open_movie_holds_one_volume_in_memory(tmp_path):
    write_imagej(tmp_path / "long.tif", np.tile(VOLUMES, (60, 1, 1, 1, 1)))
    tracemalloc.start()
    with open_movie(MovieSource(path=tmp_path / "long.tif")) as movie:
        total = sum(
            int(movie.read(volume_index).red.sum()) for volume_index in range(len(movie.time))
        )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 60 * VOLUMES[:, 0].sum()
    assert peak < 60 * VOLUMES.nbytes / 10


@pytest.mark.parametrize(
    ("write", "columns", "cause"),
    [
        (write_unlabelled_tiff, {"voxel_um": None}, "give `voxel_um`"),
        (write_unlabelled_tiff, {"rate_hz": None}, "give `rate_hz`"),
        (write_unlabelled_tiff, {"voxel_um": (400, 400, 1500)}, "cannot show"),
        (write_flat_tiff_per_channel, {"planes": None}, "give `planes`"),
        (write_flat_tiff_per_channel, {"planes": 4}, "do not divide"),
        (write_flat_tiff_per_channel, {"red": None}, "one channel"),
        (write_imagej, {"red_channel": 3, "green_channel": 1}, "has 2 channels"),
        (write_compressed_ome, {"red_channel": 1}, "GCaMP6s"),
    ],
)
def test_open_movie_reports_missing_or_invalid_columns(tmp_path, write, columns, cause):
    columns = write(tmp_path / "movie.tif") | columns
    source = MovieSource(path=tmp_path / "movie.tif", **columns)
    with pytest.raises(InputError, match=f"movie.tif: .*{cause}"), open_movie(source):
        pass


@pytest.mark.parametrize(
    "write",
    [write_imagej, write_imagej_over_4_gb, write_compressed_ome, write_unlabelled_tiff, write_nwb],
)
def test_open_movie_rejects_truncated_file(tmp_path, write):
    columns = write(path := tmp_path / "movie.tif")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with (
        pytest.raises(InputError, match="truncated"),
        open_movie(MovieSource(path=path, **columns)),
    ):
        pass


def test_is_movie_requires_movie_column_when_file_has_traces(tmp_path):
    write_nwb(path := tmp_path / "both.nwb")
    with h5py.File(path, "a") as file:
        file["processing/traces/data"] = np.ones((7, 9))
        file["processing/traces"].attrs["neurodata_type"] = "RoiResponseSeries"
    assert not is_movie(make_row({"recording": "a", "path": path}))
    assert is_movie(make_row({"recording": "a", "path": path, "red_channel": 1}))
