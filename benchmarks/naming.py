"""Cross-validated accuracy of naming: `python benchmarks/naming.py ../shared/data/volumes`.

The heads, folds and scores are those of the WormND benchmark: each animal counts once, and a score
is over its named cells. Every head is rotated at random and its rows are shuffled. Its names are
used only for scoring, and to say whether it is mirrored.
"""

import logging
import sys
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from dynacomp.errors import InputError
from dynacomp.imaging.matching.geometry import fit_rigid_transform
from dynacomp.imaging.naming.atlas import Atlas
from dynacomp.imaging.naming.atlas_fitting import fit_atlas
from dynacomp.imaging.naming.head import Z_REFLECTION, NamedHead, standardize_positions
from dynacomp.imaging.naming.label_transfer import match_cells
from dynacomp.imaging.naming.named_heads import read_named_heads
from dynacomp.imaging.naming.names import MIN_NAME_CONFIDENCE, name_neurons

SPURIOUS_NAME = "spurious"


def load_heads(data_directory: Path) -> tuple[dict[str, NamedHead], pd.DataFrame]:
    """Return the heads, and a table of their data set, fold and whether they are scored."""
    path = data_directory / "neuropal_heads.csv"
    metadata = pd.read_csv(path, dtype={"animal": str, "fold": str}).groupby("animal").first()
    metadata["scored"] = (metadata["skip"] == 0) & (metadata["fold"] != "original")
    return read_named_heads(path), metadata


def is_mirrored(head: NamedHead, atlas: Atlas) -> bool:
    cell_indices, neuron_indices = np.nonzero(head.names[:, None] == atlas.names)
    positions = standardize_positions(head.positions_um)[cell_indices]
    target = atlas.position.mean[neuron_indices]
    errors = []
    for source in (positions, positions * Z_REFLECTION):
        rotation, shift = fit_rigid_transform(source, target, np.ones(len(cell_indices)))
        errors.append(np.linalg.norm(source @ rotation + shift - target, axis=1).mean())
    return bool(errors[1] < errors[0])


def perturb_head(
    head: NamedHead, missed_fraction: float, spurious_fraction: float, rng: np.random.Generator
) -> NamedHead:
    """Rotate and shuffle `head`, remove cells and add spurious ones.

    A spurious cell lies about 7 µm from a real one, and has the colour of another.
    """
    cell_count = len(head.names)
    kept_rows = rng.permutation(cell_count)[round(missed_fraction * cell_count) :]
    spurious_count = round(spurious_fraction * cell_count)
    spurious_positions = rng.choice(head.positions_um, spurious_count)
    spurious_positions += rng.normal(0, 4, (spurious_count, 3))
    return NamedHead(
        Rotation.random(rng=rng).apply(
            np.vstack([head.positions_um[kept_rows], spurious_positions])
        ),
        np.vstack([head.colours[kept_rows], rng.choice(head.colours, spurious_count)]),
        np.array([*head.names[kept_rows], *[SPURIOUS_NAME] * spurious_count]),
    )


def cross_validate(
    heads: dict[str, NamedHead],
    metadata: pd.DataFrame,
    group_column: str,
    give_handedness: bool = True,
    missed_fraction: float = 0,
    spurious_fraction: float = 0,
) -> pd.DataFrame:
    """Return one row per named or spurious cell, with its `group_column` held out of the atlas."""
    rng, tables = np.random.default_rng(0), []
    for group, test_set in metadata[metadata["scored"]].groupby(group_column):
        atlas = fit_atlas(
            {animal: heads[animal] for animal in metadata.index[metadata[group_column] != group]}
        )
        for animal in test_set.index:
            head = perturb_head(heads[animal], missed_fraction, spurious_fraction, rng)
            mirrored = is_mirrored(heads[animal], atlas)
            start_time = time.process_time()
            try:
                result = name_neurons(*head[:2], mirrored if give_handedness else None, atlas=atlas)
            except InputError:
                print(f"  {animal} is refused, with {len(head.names)} cells; they count as wrong")
                all_incorrect = dict.fromkeys(["top_1", "top_3", "top_5"], False)
                tables.append(
                    pd.DataFrame(
                        {"animal": [animal], "truth": "", "confidence": 0, **all_incorrect}
                    )
                )
                continue
            is_correct = result["candidates"].values == head.names[:, None]
            columns = {
                "animal": animal,
                "truth": head.names,
                "top_1": result["name"].values == head.names,
                "top_3": is_correct[:, :3].any(1),
                "top_5": is_correct.any(1),
                "confidence": result["confidence"].values,
                "is_handedness_correct": result.attrs["mirrored"] == mirrored,
                "is_handedness_confident": result.attrs["handedness_confidence"] >= 0.9,
                "seconds": time.process_time() - start_time,
            }
            tables.append(pd.DataFrame(columns)[head.names != ""])
    return pd.concat(tables)


def compute_top_k_accuracy(cells: pd.DataFrame) -> pd.Series:
    real_cells = cells[cells["truth"] != SPURIOUS_NAME]
    return real_cells.groupby("animal")[["top_1", "top_3", "top_5"]].mean().mean()


def print_accuracy(case: str, cells: pd.DataFrame) -> None:
    is_confident = cells["confidence"] >= MIN_NAME_CONFIDENCE
    bins = cells.groupby(np.floor(cells["confidence"] * 10))
    calibration_error = (bins["confidence"].sum() - bins["top_1"].sum()).abs().sum() / len(cells)
    accuracies = ", ".join(f"{accuracy:.1%}" for accuracy in compute_top_k_accuracy(cells))
    print(
        f"{case}: top 1, 3, 5 {accuracies}; confident {is_confident.mean():.0%}, "
        f"of which right {cells['top_1'][is_confident].mean():.1%}; "
        f"calibration error {calibration_error:.3f}; {cells['seconds'].mean():.2f} s a head",
        flush=True,
    )


def benchmark_label_transfer(heads: list[NamedHead]) -> None:
    """Simulate tracks as two thirds of a head's cells, rotated, scaled, bent, with 1 µm noise."""
    rng = np.random.default_rng(0)
    is_correct, is_confident, is_confident_in_other = [], [], []
    for head, other_head in pairwise(heads):
        cells = rng.permutation(len(head.names))[: len(head.names) * 2 // 3]
        tracks_um = Rotation.random(rng=rng).apply(head.positions_um[cells]) * [1.1, 1, 0.9]
        bend_um = 3 * np.sin(np.roll(tracks_um, 1, axis=1) / 20)
        tracks_um += bend_um + rng.normal(0, 1, tracks_um.shape)
        matches, probabilities = try_match_cells(tracks_um, head)
        is_correct.extend(matches == cells)
        is_confident.extend(probabilities >= MIN_NAME_CONFIDENCE)
        is_confident_in_other.extend(
            try_match_cells(tracks_um, other_head)[1] >= MIN_NAME_CONFIDENCE
        )
    print(
        f"label transfer, simulated: right {np.mean(is_correct):.1%}; "
        f"confident {np.mean(is_confident):.0%}, of which "
        f"right {np.mean(is_correct, where=is_confident):.1%}; "
        f"confident in another animal {np.mean(is_confident_in_other):.1%}"
    )


def try_match_cells(tracks_um: np.ndarray, head: NamedHead) -> tuple[np.ndarray, np.ndarray]:
    try:
        return match_cells(tracks_um, head.positions_um)
    except InputError:
        return np.full(len(tracks_um), -1), np.zeros(len(tracks_um))


def main(data_directory: Path) -> None:
    logging.disable(logging.WARNING)
    heads, metadata = load_heads(data_directory)
    by_fold, by_dataset = (
        cross_validate(heads, metadata, column) for column in ("fold", "dataset")
    )
    print_accuracy("animals left out", by_fold)
    print_accuracy("data set left out", by_dataset)
    print_accuracy(
        "a fifth missed, a tenth spurious",
        cross_validate(heads, metadata, "fold", missed_fraction=0.2, spurious_fraction=0.1),
    )
    print_accuracy(
        "two fifths missed", cross_validate(heads, metadata, "fold", missed_fraction=0.4)
    )
    without_handedness = cross_validate(heads, metadata, "fold", give_handedness=False)
    print_accuracy("handedness not given", without_handedness)
    animals = without_handedness.groupby("animal").first().join(metadata["dataset"])
    print(
        pd.crosstab(
            [animals["is_handedness_confident"], animals["is_handedness_correct"]],
            animals["dataset"],
        )
    )

    published_table = pd.read_csv(
        data_directory / "neuropal_published.csv", dtype={"Worm": str}, index_col="Worm"
    )
    scores = published_table[["Dataset", "CRF (retrain)"]].assign(
        animals_left_out=by_fold.groupby("animal")["top_1"].mean(),
        data_set_left_out=by_dataset.groupby("animal")["top_1"].mean(),
    )
    print(scores.groupby("Dataset").mean().round(2), scores.mean(numeric_only=True), sep="\n")
    benchmark_label_transfer(list(heads.values())[::4])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
