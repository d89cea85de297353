"""Extract centerlines from frames, by a threshold or by a U-Net trained on the user's masks."""

import logging
from collections import Counter
from pathlib import Path

import xarray as xr
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from dynacomp.behaviour.segmentation import segment_by_threshold
from dynacomp.behaviour.settings import UnetSettings
from dynacomp.behaviour.tracing import trace
from dynacomp.errors import InputError, prefix_errors
from dynacomp.formats.frames import read_frames, read_training_examples
from dynacomp.io import provenance
from dynacomp.io.netcdf import read_dataset, write_dataset

logger = logging.getLogger(__name__)

MIN_IOU = 0.5
MIN_TRACED_FRACTION = 0.1


def fit_unet(frames: Path, masks: Path, unet: UnetSettings, model: Path) -> None:
    from dynacomp.behaviour.unet import train_unet

    examples = read_training_examples(frames, masks)
    provenance.get_provenance().seeds.add(unet.seed)
    with prefix_errors(masks), threadpool_limits(1):
        network, binning, iou = train_unet(examples, unet)
        iou_message = f"the U-Net's intersection over union on held-out masks is {iou:.2f}"
        if iou < MIN_IOU:
            raise InputError(
                f"{iou_message}, below {MIN_IOU}; check that the masks match their frames, or "
                "raise unet.steps"
            )
    logger.info("%d masks; %s", len(examples), iou_message)
    attrs = {"channels": unet.channels, "binning": binning, "held_out_iou": iou}
    write_dataset(xr.Dataset({"weights": ("weight", network.get_weights())}, attrs=attrs), model)


def trace_frames(frames: Path, model: Path | None, traced: Path) -> None:
    segment, binning = segment_by_threshold, None
    if model:
        from dynacomp.behaviour.unet import Unet

        model_dataset = read_dataset(model)
        segment = (
            Unet(model_dataset.attrs["channels"])
            .load_weights(model_dataset["weights"].values)
            .segment_image
        )
        binning = model_dataset.attrs["binning"]
    with threadpool_limits(1):
        images = tqdm(read_frames(frames), frames.name, unit="frame", disable=None, delay=2)
        points, appearance, reason = trace(images, segment, binning)
    reason_counts = Counter(text or "traced" for text in reason.tolist())
    summary = ", ".join(
        f"{text}: {frame_count}" for text, frame_count in reason_counts.most_common()
    )
    if reason_counts["traced"] < MIN_TRACED_FRACTION * len(reason):
        raise InputError(
            f"{frames}: only {reason_counts['traced']} of {len(reason)} frames have a centerline "
            f"({summary}); give {'more ' if model else ''}`training_masks`"
        )
    logger.info("frames %s", summary)
    dataset = xr.Dataset(
        {
            "points": (("frame", "point", "axis"), points, {"units": "pixels"}),
            "looks": (("frame", "point", "feature"), appearance),
            "reason": ("frame", reason),
        },
        coords={"axis": ["x", "y"], "feature": ["width", "brightness"]},
    )
    write_dataset(dataset, traced)
