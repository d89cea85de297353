"""A small U-Net that learns to segment the worm from a few masks (Li et al., section VIII.9)."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy import ndimage
from torch import nn
from torch.nn import functional

from dynacomp.behaviour.settings import UnetSettings
from dynacomp.behaviour.tracing import bin_pixels, choose_binning
from dynacomp.errors import InputError

TrainingExample = tuple[np.ndarray, np.ndarray]  # a grey image and its mask

_LEVEL_COUNT = 3
_PATCH_PX, _BATCH_SIZE = 48, 8
_LEARNING_RATE = 0.01
_FOREGROUND_FRACTION = 0.75  # of patches contain the worm; the rest are placed uniformly
_HOLD_OUT_EVERY = 5


class Unet(nn.Module):
    """Maps images of shape (batch, 1, row, column) to per-pixel logits of the worm."""

    def __init__(self, channel_count: int) -> None:
        super().__init__()
        widths = [channel_count * 2**level_index for level_index in range(_LEVEL_COUNT)]
        self.down = nn.ModuleList(map(_build_conv_block, [1, *widths[:-1]], widths, strict=True))
        self.up = nn.ModuleList(_build_conv_block(3 * width, width) for width in widths[-2::-1])
        self.out = nn.Conv2d(channel_count, 1, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = []
        for level_index, block in enumerate(self.down):
            x = block(functional.max_pool2d(x, 2, ceil_mode=True) if level_index else x)
            skips.append(x)
        for block, skip in zip(self.up, skips[-2::-1], strict=True):
            upsampled = functional.interpolate(x, scale_factor=2)[
                ..., : skip.shape[2], : skip.shape[3]
            ]
            x = block(torch.cat([skip, upsampled], dim=1))
        return self.out(x)

    def segment_image(self, image: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            return (self(torch.from_numpy(_normalize_image(image))[None, None])[0, 0] > 0).numpy()

    def get_weights(self) -> np.ndarray:
        return nn.utils.parameters_to_vector(self.parameters()).detach().numpy()

    def load_weights(self, weights: np.ndarray) -> Self:
        nn.utils.vector_to_parameters(torch.tensor(weights), self.parameters())
        return self


class TrainedUnet(NamedTuple):
    """A network for images binned by `binning`, and its IoU on the held-out masks."""

    net: Unet
    binning: int
    held_out_iou: float  # NaN with fewer than five masks, as none is then held out


def train_unet(examples: Sequence[TrainingExample], settings: UnetSettings) -> TrainedUnet:
    """Train on randomly rotated and mirrored patches of `examples`, holding out every fifth."""
    widths = [2 * ndimage.distance_transform_edt(mask).max() for _, mask in examples if mask.any()]
    if not widths:
        raise InputError(
            f"none of its {len(examples)} masks has a foreground pixel; check `training_masks`"
        )
    binning = choose_binning(0.8 * np.median(widths))  # the mean width is 0.8 of the maximum
    binned_examples = [
        (bin_pixels(image, binning), bin_pixels(mask, binning)) for image, mask in examples
    ]
    held_out = binned_examples[_HOLD_OUT_EVERY - 1 :: _HOLD_OUT_EVERY]
    del binned_examples[_HOLD_OUT_EVERY - 1 :: _HOLD_OUT_EVERY]
    pairs = [
        _pad_to_patch_size(np.stack([_normalize_image(image), mask]))
        for image, mask in binned_examples
    ]
    foreground_pixels = [np.argwhere(pair[1] > 0.5) for pair in pairs]

    rng = np.random.default_rng(settings.seed)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        network = Unet(settings.channels)
    optimiser = torch.optim.Adam(network.parameters())
    for step_index in range(settings.steps):
        warmup, decay = (step_index + 1) / 20, 2 - 2 * step_index / settings.steps
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(warmup, decay, 1)
        batch_indices = rng.integers(len(pairs), size=_BATCH_SIZE)
        batch = torch.from_numpy(
            np.stack([_sample_patch(pairs[i], foreground_pixels[i], rng) for i in batch_indices])
        )
        loss = functional.binary_cross_entropy_with_logits(network(batch[:, :1]), batch[:, 1:])
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
    held_out_ious = [
        compute_iou(network.segment_image(image), mask > 0.5) for image, mask in held_out
    ]
    return TrainedUnet(network, binning, float(np.mean(held_out_ious)) if held_out_ious else np.nan)


def compute_iou(first_mask: np.ndarray, second_mask: np.ndarray) -> float:
    """Return the intersection over union of two masks, or 1 if both are empty."""
    return (
        float((first_mask & second_mask).sum() / (first_mask | second_mask).sum())
        if (first_mask | second_mask).any()
        else 1.0
    )


def _build_conv_block(in_channels: int, out_channels: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, 3, padding=1),
        nn.LeakyReLU(0.1),
        nn.Conv2d(out_channels, out_channels, 3, padding=1),
        nn.LeakyReLU(0.1),
    )


def _normalize_image(image: np.ndarray) -> np.ndarray:
    """Subtract the median of `image`, and divide by the 99.9th percentile of absolute deviation."""
    values = np.asarray(image, np.float32) - np.float32(np.median(image[::2, ::2]))
    return values / np.float32(np.quantile(np.abs(values[::2, ::2]), 0.999) or 1)


def _pad_to_patch_size(pair: np.ndarray) -> np.ndarray:
    return np.pad(pair, [(0, 0), *((0, max(_PATCH_PX - n, 0)) for n in pair.shape[1:])])


def _sample_patch(
    pair: np.ndarray, foreground_pixels: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    max_corner = np.array(pair.shape[1:]) - _PATCH_PX
    corner = rng.integers(max_corner + 1)
    if len(foreground_pixels) and rng.random() < _FOREGROUND_FRACTION:
        corner = np.clip(
            rng.choice(foreground_pixels) - rng.integers(_PATCH_PX, size=2), 0, max_corner
        )
    patch = pair[:, corner[0] :, corner[1] :][:, :_PATCH_PX, :_PATCH_PX]
    patch = np.rot90(patch[:, :: rng.choice([-1, 1])], int(rng.integers(4)), (1, 2)).copy()
    patch[0] = patch[0] * rng.uniform(0.8, 1.25) + rng.normal(0, 0.05)
    return patch
