"""Reading frames and training masks from image directories, TIFF stacks and videos."""

import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

from dynacomp.errors import InputError
from dynacomp.formats import frames
from dynacomp.formats.frames import read_frames, read_training_examples

STACK = (np.arange(12)[:, None, None] * 10 + np.add.outer(range(32), range(48))).astype(np.uint8)


def save_images(directory, images):
    directory.mkdir(exist_ok=True)
    for name, image in images.items():
        Image.fromarray(image).save(directory / name)
    return directory


def write_video(path, codec, pixels):
    av = pytest.importorskip("av")
    with av.open(path, "w") as video:
        stream = video.add_stream(codec, 10, width=48, height=32, pix_fmt=pixels, bit_rate=10**6)
        for image in STACK:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
        video.mux(stream.encode())
    return path


def read_all_frames(path):
    return list(read_frames(path))


@pytest.mark.parametrize("suffix", ["png", "TIF", "bmp"])
def test_read_frames_sorts_directory_numerically(tmp_path, suffix):
    save_images(tmp_path, {f"cam2 $x {n + 1}.{suffix}": image for n, image in enumerate(STACK)})
    (tmp_path / f"._cam2 $x 1.{suffix}").write_bytes(b"macOS")
    (tmp_path / "notes.txt").write_text("day 1")
    np.testing.assert_array_equal(read_all_frames(tmp_path), STACK)


def test_read_frames_converts_colour_and_16_bit_to_greyscale(tmp_path):
    save_images(
        tmp_path, {"0.png": np.stack([STACK[0]] * 3, -1), "1.png": STACK[1] * np.uint16(300)}
    )
    np.testing.assert_allclose(read_all_frames(tmp_path), [STACK[0], STACK[1] * 300.0], atol=1e-4)


def test_read_frames_yields_blank_for_missing_number(tmp_path):
    images = read_all_frames(save_images(tmp_path, {f"{n}.png": STACK[n] for n in (0, 1, 2, 4, 5)}))
    assert [image.max() for image in images] == [78, 88, 98, 0, 118, 128]


@pytest.mark.parametrize(
    "options",
    [{}, {"bigtiff": True}, {"compression": "zlib"}, {"imagej": True, "truncate": True}],
    ids=str,
)
def test_read_frames_loads_tiff_stack_and_rejects_truncation(tmp_path, options):
    if "imagej" in options:
        options = options | {"metadata": {"axes": "TYX"}}
    tifffile.imwrite(tmp_path / "stack.tif", STACK * np.uint16(300), **options)
    np.testing.assert_array_equal(read_all_frames(tmp_path / "stack.tif"), STACK * 300.0)
    original_bytes = (tmp_path / "stack.tif").read_bytes()
    (tmp_path / "cut.tif").write_bytes(original_bytes[: len(original_bytes) // 2])
    with pytest.raises(InputError, match=r"cut\.tif: is truncated"):
        read_all_frames(tmp_path / "cut.tif")


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [("a.avi", "rawvideo", "gray"), ("a.mkv", "ffv1", "gray"), ("a.mp4", "mpeg4", "yuv420p")],
)
def test_read_frames_loads_video_and_rejects_truncation(tmp_path, name, codec, pixels):
    path = write_video(tmp_path / name, codec, pixels)
    np.testing.assert_allclose(read_all_frames(path), STACK, atol=4 * (codec == "mpeg4"))
    (tmp_path / "cut").write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match="cut: is truncated"):
        read_all_frames(tmp_path / "cut")


def test_read_frames_reports_missing_video_extra(tmp_path, monkeypatch):
    (tmp_path / "a.avi").write_bytes(b"RIFF0000AVI ")
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(InputError, match=r"dynacomp\[video\]"):
        read_all_frames(tmp_path / "a.avi")


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ([], "is not a directory of"),
        (["1.png", "2.png", "background.png"], "background.png has no frame number"),
        (["image1.png", "mask1.png"], "not of one series"),
        (["1.png", "2.png", "3.png", "900.png"], "only 4 of the frames 1 to 900"),
    ],
)
def test_read_frames_rejects_ambiguous_directory(tmp_path, names, cause):
    with pytest.raises(InputError, match=cause):
        read_all_frames(save_images(tmp_path, dict.fromkeys(names, STACK[0])))


def test_read_frames_names_invalid_image(tmp_path, monkeypatch):
    save_images(tmp_path, {"1.png": STACK[0]})
    with pytest.raises(InputError, match="is not a directory of images"):
        read_all_frames(tmp_path / "1.png")
    (tmp_path / "2.png").write_bytes((tmp_path / "1.png").read_bytes()[:60])
    with pytest.raises(InputError, match=r"2\.png: is truncated"):
        read_all_frames(tmp_path)
    monkeypatch.setattr(frames, "MAX_PIXELS", 1000)
    with pytest.raises(InputError, match="48 by 32 pixels; the limit is 1,000"):
        read_all_frames(tmp_path)


@pytest.mark.parametrize("stacked", [False, True])
def test_read_training_examples_pairs_masks_by_number(tmp_path, stacked):
    source = save_images(
        tmp_path / "frames", {f"f{n:03d}.png": image for n, image in enumerate(STACK)}
    )
    if stacked:
        tifffile.imwrite(source := tmp_path / "stack.tif", STACK)
    worm_mask = STACK[0] < 9
    masks = save_images(tmp_path / "masks", {"mask_3.png": worm_mask, "mask_11.png": ~worm_mask})
    images, loaded_masks = zip(*read_training_examples(source, masks), strict=True)
    np.testing.assert_array_equal(images, STACK[[3, 11]])
    np.testing.assert_array_equal(loaded_masks, [worm_mask, worm_mask])
    for name, image, cause in [
        ("mask_12.png", worm_mask, "no frame of"),
        ("mask_2.png", worm_mask[1:], r"has the shape \(31, 48\)"),
        ("mask_1.png", STACK[0], "has 79 grey levels"),
    ]:
        with pytest.raises(InputError, match=f"{name}: {cause}"):
            read_training_examples(source, save_images(masks, {name: image}))
