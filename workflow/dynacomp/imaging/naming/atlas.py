"""The NeuroPAL atlas, a model of each neuron's position and colour, and its TSV format.

The table has six rows per neuron: x, y, z, r, g and b. Each row holds the mean, one row of the
3 by 3 noise covariance (`jitter_*`), and the loading of each mode. `share` is the fraction of heads
in which the neuron was named.
"""

import csv
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dynacomp.errors import InputError
from dynacomp.imaging.matching.feature_model import FeatureModel
from dynacomp.imaging.naming.head import NamedHead, destandardize_colours
from dynacomp.io.tables.table import read_table
from dynacomp.shipped import PROJECT

DEFAULT_ATLAS_PATH = PROJECT / "resources/neuropal_atlas.tsv"
_QUANTITIES = ["x", "y", "z", "r", "g", "b"]
_COLUMNS = ["neuron", "quantity", "share", "mean", "jitter_1", "jitter_2", "jitter_3"]


@dataclass(frozen=True)
class Atlas:
    """A statistical model of the positions and NeuroPAL colours of named neurons.

    Attributes
    ----------
    names : ndarray of str, shape (n_neurons,)
        The neurons' names.
    named_fraction : ndarray, shape (n_neurons,)
        The fraction of the training heads in which each neuron was named.
    position : FeatureModel
        Positions in µm in a straightened head whose median radius is 10 µm. x runs from nose to
        tail, y from ventral to dorsal, and z from left to right.
    colour : FeatureModel
        Red, green and blue, as z-scores of log intensity within a head.

    Examples
    --------
    >>> read_atlas().position.mean.shape
    (195, 3)
    """

    names: np.ndarray
    named_fraction: np.ndarray
    position: FeatureModel
    colour: FeatureModel

    def typical_head(self) -> NamedHead:
        """Return a head with one cell per neuron, at its mean position and colour.

        Returns
        -------
        NamedHead
            Positions in µm, colours from 0 to 1, and names.

        Examples
        --------
        >>> read_atlas().typical_head().positions_um.shape
        (195, 3)
        """
        return NamedHead(self.position.mean, destandardize_colours(self.colour.mean), self.names)


def format_atlas(atlas: Atlas, attribution: str) -> str:
    """Return `atlas` as TSV text, preceded by the lines of `attribution` as comments."""
    features = (atlas.position, atlas.colour)
    mode_count = max(feature.modes.shape[2] for feature in features)
    buffer = io.StringIO()
    buffer.writelines(f"# {' '.join(line.split())}\n" for line in attribution.splitlines())
    writer = csv.writer(buffer, delimiter="\t", lineterminator="\n")
    writer.writerow([*_COLUMNS, *(f"mode_{index + 1}" for index in range(mode_count))])
    for neuron_index, name in enumerate(atlas.names):
        for quantity_index, quantity in enumerate(_QUANTITIES):
            feature, axis = features[quantity_index // 3], quantity_index % 3
            statistics = (
                atlas.named_fraction[neuron_index],
                feature.mean[neuron_index, axis],
                *feature.noise_covariance[neuron_index, axis],
            )
            loadings = np.pad(
                feature.modes[neuron_index, axis], (0, mode_count - feature.modes.shape[2])
            )
            fields = [f"{value:.4g}" for value in statistics]
            fields += [f"{value:g}" for value in loadings.round(2) + 0]  # adding 0 turns -0 into 0
            writer.writerow([name, quantity, *fields])
    return buffer.getvalue()


def read_atlas(path: Path | str = DEFAULT_ATLAS_PATH) -> Atlas:
    """Read a NeuroPAL atlas.

    Parameters
    ----------
    path : Path or str, optional
        A file written by `dynacomp atlas`. The default is the packaged atlas of the adult
        hermaphrodite's head.

    Returns
    -------
    Atlas
        The neurons' names, and the models of their positions and colours.

    Raises
    ------
    InputError
        If the file is not a complete atlas.

    Examples
    --------
    >>> "AVAL" in read_atlas().names
    True
    """
    table = read_table(Path(path), "neuron|quantity|jitter_1")
    values = table.values[:, 2:]
    if (
        table.names[: len(_COLUMNS) + 1] != [*_COLUMNS, "mode_1"]
        or not len(table)
        or table.get_labels(1) != _QUANTITIES * (len(table) // 6)
        or not np.isfinite(values).all()
    ):
        raise InputError(
            f"{path}: is not an atlas, which has the columns {', '.join(_COLUMNS)} and mode_1, and "
            "six complete rows per neuron; create one with `dynacomp atlas`"
        )
    features = []
    for rows in values.reshape(-1, 2, 3, values.shape[1]).swapaxes(0, 1):
        mean, covariance, modes = rows[..., 1], rows[..., 2:5], rows[..., 5:]
        if np.linalg.eigvalsh(covariance).min() <= 0 or not modes.any():
            raise InputError(
                f"{path}: the atlas is corrupt: a `jitter` matrix is not positive definite, or all "
                "modes are zero; run `dynacomp atlas` again"
            )
        is_nonzero = modes.any(axis=(0, 1))
        features.append(FeatureModel(mean.copy(), modes[..., is_nonzero].copy(), covariance.copy()))
    return Atlas(np.array(table.get_labels(0)[::6]), values[::6, 0], *features)
