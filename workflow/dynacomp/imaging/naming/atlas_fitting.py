"""Fit an atlas to heads whose cells have been named."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from dynacomp.errors import InputError, prefix_errors
from dynacomp.imaging.matching.feature_model import FeatureModel, update_feature_model
from dynacomp.imaging.matching.geometry import (
    build_deformation_modes,
    compute_principal_axes,
    fit_rigid_transform,
)
from dynacomp.imaging.naming.atlas import Atlas
from dynacomp.imaging.naming.head import (
    Z_REFLECTION,
    NamedHead,
    check_head,
    standardize_colours,
    standardize_positions,
)

MIN_HEADS, _MIN_SHARED_NAMES = 3, 10
_POSITION_MODE_COUNT, _COLOUR_MODE_COUNT = 36, 14
_VARIANCE_INFLATION = 1.4  # the noise variance of a new head divided by that of the training heads


@threadpool_limits.wrap(limits=1)
def fit_atlas(heads: Mapping[str, NamedHead]) -> Atlas:
    """Fit an atlas of the neurons that are named in enough `heads`, of either handedness."""
    if len(heads) < MIN_HEADS:
        raise InputError(f"an atlas needs {MIN_HEADS} heads or more, not {len(heads)}")
    name_counts = Counter(name for head in heads.values() for name in head.names if name)
    min_count = 2 if len(heads) < 10 else 3
    names = np.array(
        sorted(
            name for name, occurrence_count in name_counts.items() if occurrence_count >= min_count
        ),
        str,
    )
    positions, colours = np.zeros((2, len(heads), len(names), 3))
    weights = np.zeros((len(heads), len(names)))  # 1 where the neuron is named in the head
    for head_index, (animal, head) in enumerate(heads.items()):
        cell_indices, neuron_indices = np.nonzero(head.names[:, None] == names)
        with prefix_errors(f"animal {animal}"):
            check_head(head.positions_um, head.colours)
            if len(cell_indices) < _MIN_SHARED_NAMES:
                raise InputError(
                    f"only {len(cell_indices)} of its names occur in {min_count} heads or more, "
                    f"and {_MIN_SHARED_NAMES} are required; name more of its cells, or remove it"
                )
        positions[head_index, neuron_indices] = standardize_positions(head.positions_um)[
            cell_indices
        ]
        colours[head_index, neuron_indices] = standardize_colours(head.colours)[cell_indices]
        weights[head_index, neuron_indices] = 1

    partners = _find_bilateral_partners(names)
    positions = _align_heads(positions, weights)
    positions = positions @ _compute_anatomical_axes(_average_heads(positions, weights), names)
    mean_positions = _average_heads(positions, weights)
    position_modes = build_deformation_modes(mean_positions)
    colour_modes = _build_colour_modes(mean_positions, _average_heads(colours, weights))
    return Atlas(
        names,
        (weights.mean(0) + weights.mean(0)[partners]) / 2,
        _fit_feature(
            positions, weights, position_modes, _POSITION_MODE_COUNT, partners, Z_REFLECTION
        ),
        _fit_feature(colours, weights, colour_modes, _COLOUR_MODE_COUNT, partners, np.ones(3)),
    )


def _find_bilateral_partners(names: np.ndarray) -> np.ndarray:
    """Return the index of each neuron's contralateral partner, or its own if it has none."""
    indices = {name: index for index, name in enumerate(names)}
    side_swap = str.maketrans("LR", "RL")
    return np.array(
        [
            indices.get(name[:-1] + name[-1].translate(side_swap), index)
            for name, index in indices.items()
        ]
    )


def _average_heads(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.einsum("hm,hma->ma", weights, values) / weights.sum(0)[:, None]


def _align_heads(positions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Align all heads to their mean by generalized Procrustes analysis, allowing reflections."""
    reference_index = weights.sum(1).argmax()
    target, fit_weights = positions[reference_index], weights * weights[reference_index]
    for _ in range(4):
        positions = np.array(
            [
                _align_head(head_positions, target, head_weights)
                for head_positions, head_weights in zip(positions, fit_weights, strict=True)
            ]
        )
        target, fit_weights = _average_heads(positions, weights), weights
    return positions - target.mean(0)


def _align_head(positions: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    candidates = []
    for source in (positions, positions * Z_REFLECTION):
        rotation, shift = fit_rigid_transform(source, target, weights)
        candidates.append(source @ rotation + shift)
    return min(candidates, key=lambda aligned: weights @ np.linalg.norm(aligned - target, axis=1))


def _compute_anatomical_axes(positions: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Infer the posterior, dorsal and right directions from `names`; they define `mirrored`."""

    def compute_centroid(pattern: str, example_names: str) -> np.ndarray:
        is_match = [bool(re.fullmatch(pattern, name)) for name in names]
        if not any(is_match):
            raise InputError(
                f"no neuron such as {example_names} is named in enough heads; name some, since "
                "they define the anterior-posterior, dorsal-ventral and left-right axes"
            )
        return positions[is_match].mean(0)

    anterior = compute_centroid("(IL[12]|OL[LQ]|UR[ABY]|BAG).*", "IL1L, OLQDL or BAGL")
    dorsal = compute_centroid("...D[LR]", "CEPDL or OLQDR")
    ventral = compute_centroid("...V[LR]", "CEPVL or OLQVR")
    rightward = compute_centroid("...+R", "AVAR") - compute_centroid("...+L", "AVAL")
    x = compute_principal_axes(positions)[:, 0]
    x = x * np.sign(x @ (positions.mean(0) - anterior))
    partner_offsets = positions - positions[_find_bilateral_partners(names)]
    if (left_to_right := partner_offsets[np.char.endswith(names, "R")]).any():
        rightward = left_to_right.mean(0)
    z = rightward - (rightward @ x) * x
    z /= np.linalg.norm(z)
    y = np.cross(z, x)
    return np.column_stack([x, y * np.sign(y @ (dorsal - ventral)), z])


def _build_colour_modes(positions: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Return prior modes for each channel's offset, crosstalk and spatial gradient."""
    gradients = 0.15 * (positions / positions.std(0)).T
    fields = [np.full(len(positions), 0.3), *(0.15 * colours.T), *gradients]
    return np.stack([np.outer(field, channel) for field in fields for channel in np.eye(3)], axis=2)


def _fit_feature(
    values: np.ndarray,
    weights: np.ndarray,
    prior_modes: np.ndarray,
    mode_count: int,
    partners: np.ndarray,
    reflection: np.ndarray,
) -> FeatureModel:
    """Fit a feature model, augmenting each head with the mirror image of its deviations."""
    mean = _average_heads(values, weights)
    variance = _average_heads((values - mean) ** 2, weights).mean() / 2 + 1e-4
    model = FeatureModel(mean, prior_modes, np.tile(variance * np.eye(3), (len(mean), 1, 1)))
    model = update_feature_model(model, values, weights, prior_modes, mode_count)
    mirrored_values = model.mean + (values - model.mean)[:, partners] * reflection
    values = np.stack([values, mirrored_values], axis=1).reshape(-1, *mean.shape)
    weights = np.stack([weights, weights[:, partners]], axis=1).reshape(-1, len(mean))
    for _ in range(2):
        model = update_feature_model(model, values, weights, prior_modes, mode_count)
    return replace(model, noise_covariance=_VARIANCE_INFLATION * model.noise_covariance)
