"""Greyscale frames from an image directory, a TIFF stack or a video, and training masks."""

import re
import warnings
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, UnidentifiedImageError

from dynacomp.errors import InputError, prefix_errors
from dynacomp.io.file_type import make_corruption_error, translate_io_errors
from dynacomp.io.readers.registry import list_source_files

MAX_PIXELS = 8192 * 8192
_IMAGE_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp", ".pgm")
_PILLOW_FORMATS = ("PNG", "TIFF", "JPEG", "BMP", "PPM")
_TIFF_MAGIC = rb"II[*+]\x00|MM\x00[*+]"
# Only these containers reach the decoder, since a playlist would make it open other files or URLs.
_VIDEO_MAGIC = {
    "avi": rb"RIFF....AVI ",
    "mp4": rb"....(ftyp|moov|mdat|wide)",
    "matroska": rb"\x1aE\xdf\xa3",
}
_BLANK_FRAME = np.zeros((8, 8), np.float32)


def read_frames(path: Path) -> Iterator[np.ndarray]:
    """Iterate over the frames of a behaviour video.

    Parameters
    ----------
    path : Path
        A directory of numbered images, a TIFF stack, or an AVI, MP4 or MKV video. Images are
        sorted by the numbers in their names. If those are consecutive, a missing number yields
        a blank image, so that later frames keep their index.

    Returns
    -------
    iterator of ndarray, shape (row, column)
        Each frame as float32, in the file's grey levels.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = Path(directory, "worm.tif")
    ...     tifffile.imwrite(path, np.zeros((2, 32, 48), np.uint8))
    ...     [frame.shape for frame in read_frames(path)]
    [(32, 48), (32, 48)]
    """
    with translate_io_errors(path):
        if path.is_dir():
            yield from (
                _read_image(file) if file else _BLANK_FRAME for file in _list_frame_sequence(path)
            )
            return
        with path.open("rb") as file:
            header = file.read(12)
        container = next(
            (
                name
                for name, pattern in _VIDEO_MAGIC.items()
                if re.match(pattern, header, re.DOTALL)
            ),
            None,
        )
        if container:
            yield from _iter_video_frames(path, container)
        elif re.match(_TIFF_MAGIC, header):
            yield from _iter_tiff_stack(path)
        else:
            raise InputError(
                "is not a directory of images, a TIFF stack, or an AVI, MP4 or MKV video"
            )


def read_training_examples(
    frames_path: Path, mask_directory: Path
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return a (frame, mask) pair for each mask in `mask_directory`.

    A mask has the name of its image or ends in the same number; frames of a stack or video are
    indexed from 0. The foreground is every pixel that differs from the mask's most common value.
    """
    with translate_io_errors(mask_directory):
        mask_files = _list_image_files(mask_directory)
    if frames_path.is_dir():
        with translate_io_errors(frames_path):
            image_files = _list_image_files(frames_path)
        numbered_images = {_parse_frame_number(file): file for file in image_files}
        by_number = numbered_images if len(numbered_images) == len(image_files) else {}
        by_name = {file.stem: file for file in image_files}
        image_by_mask = {
            file: by_name.get(file.stem) or by_number.get(_parse_frame_number(file))
            for file in mask_files
        }
        images = {file: _read_image(source) for file, source in image_by_mask.items() if source}
    else:
        masks_by_number = {_parse_frame_number(file): file for file in mask_files}
        indexed_frames = zip(
            range(max(masks_by_number) + 1), read_frames(frames_path), strict=False
        )
        images = {
            masks_by_number[frame_number]: image
            for frame_number, image in indexed_frames
            if frame_number in masks_by_number
        }

    examples = []
    for file in mask_files:
        with prefix_errors(file):
            if file not in images:
                raise InputError(f"no frame of {frames_path} has this name or number")
            mask = _read_image(file)
            if mask.shape != images[file].shape:
                raise InputError(f"has the shape {mask.shape}, but its frame {images[file].shape}")
            if len(values := np.unique(mask)) > 2:
                raise InputError(f"has {len(values)} grey levels, but a mask has two")
            examples.append((images[file], mask != np.median(mask)))
    return examples


def _parse_frame_number(file: Path) -> int:
    return int(re.findall(r"\d+", file.stem)[-1])


def _list_image_files(directory: Path) -> list[Path]:
    files = [file for file in directory.glob("[!.]*") if file.suffix.lower() in _IMAGE_SUFFIXES]
    if not files:
        raise InputError(f"is not a directory of {', '.join(_IMAGE_SUFFIXES)} files")
    if (sources := list_source_files(directory)) != [
        directory
    ]:  # The images would not be checksummed.
        raise InputError(f"also holds {sources[0].name}; move the images to a separate directory")
    for file in files:
        if not re.search(r"\d", file.stem):
            raise InputError(f"{file.name} has no frame number in its name; move it elsewhere")
    return sorted(files, key=lambda file: [int(digits) for digits in re.findall(r"\d+", file.stem)])


def _list_frame_sequence(directory: Path) -> list[Path | None]:
    """Return the images of `directory` in order, with None for each missing frame number."""
    files = _list_image_files(directory)
    for previous, current_file in pairwise(files):
        if re.sub(r"\d+", "0", previous.name.lower()) != re.sub(
            r"\d+", "0", current_file.name.lower()
        ):
            raise InputError(
                f"{previous.name} and {current_file.name} are not of one series; remove one"
            )
    frame_numbers = [_parse_frame_number(file) for file in files]
    steps = np.diff(np.array(frame_numbers, float))
    if not (steps.size and steps.min() == np.median(steps) == 1):
        return [*files]
    if frame_numbers[-1] - frame_numbers[0] >= 2 * len(files):
        raise InputError(
            f"has only {len(files)} of the frames {frame_numbers[0]} to {frame_numbers[-1]}"
        )
    by_number = dict(zip(frame_numbers, files, strict=True))
    return [
        by_number.get(frame_number)
        for frame_number in range(frame_numbers[0], frame_numbers[-1] + 1)
    ]


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"has {width:,} by {height:,} pixels; the limit is {MAX_PIXELS:,} a frame")


def _read_image(path: Path) -> np.ndarray:
    pages = _iter_pages(path)
    image = next(pages)
    if next(pages, None) is not None:
        raise InputError(
            f"{path}: has several pages; point `frames` at this stack, not its directory"
        )
    return image


def _iter_pages(path: Path) -> Iterator[np.ndarray]:
    with translate_io_errors(path):
        try:
            with Image.open(path, formats=_PILLOW_FORMATS) as image:
                while True:
                    _check_size(*image.size)
                    yield np.asarray(image.convert("F"))
                    with warnings.catch_warnings():
                        warnings.simplefilter("error")  # Pillow only warns about truncation.
                        image.seek(image.tell() + 1)
        except EOFError:
            return
        except (UnidentifiedImageError, UserWarning, SyntaxError, TypeError) as error:
            raise make_corruption_error(path, error) from error
        except Image.DecompressionBombError as error:
            raise InputError(f"is over the limit of {MAX_PIXELS:,} pixels a frame") from error


def _iter_tiff_stack(path: Path) -> Iterator[np.ndarray]:
    """Yield the pages of a TIFF stack. Above 4 GB, ImageJ indexes only the first page."""
    with tifffile.TiffFile(path) as tiff:
        metadata = tiff.imagej_metadata or {}
        has_unindexed_pages = metadata.get("images", 1) > 1 and not tiff.pages.is_multipage
    if metadata.get("channels", 1) > 1:
        raise InputError(f"has {metadata['channels']} channels; save the bright-field one alone")
    if not has_unindexed_pages:
        yield from _iter_pages(path)
        return
    stack = tifffile.memmap(path, mode="r")
    if stack.ndim != 3 or len(stack) != metadata["images"]:
        raise make_corruption_error(
            path, ValueError(f"{metadata['images']} grey images were expected")
        )
    _check_size(*stack.shape[:0:-1])
    yield from (np.array(image, np.float32) for image in stack)


def _iter_video_frames(path: Path, container: str) -> Iterator[np.ndarray]:
    try:
        import av
    except ImportError:
        raise InputError("reading a video needs PyAV: pip install 'dynacomp[video]'") from None
    try:
        with path.open("rb") as file, av.open(file, "r", format=container) as video:
            if not video.streams.video:
                raise InputError("has no video stream")
            stream, frame_count = video.streams.video[0], 0
            _check_size(stream.codec_context.width, stream.codec_context.height)
            expected_count = stream.frames
            if not expected_count and len(video.streams) == 1:  # Matroska stores only a duration.
                expected_count = round(
                    (video.duration or 0) / av.time_base * (stream.average_rate or 0)
                )
            for frame in video.decode(stream):
                is_16_bit = frame.format.components[0].bits > 8
                yield frame.to_ndarray(format="gray16le" if is_16_bit else "gray").astype(
                    np.float32
                )
                frame_count += 1
            if frame_count < max(0.99 * expected_count - 2, 1):
                raise InputError(
                    f"is truncated: {frame_count} of its {expected_count} frames can be read"
                )
    except av.FFmpegError as error:
        raise make_corruption_error(path, error) from error
