"""The figures of docs/imaging.md: python benchmarks/movies.py PART DATA

PART is nuclei, beads, colours, speed or workflow. DATA is the directory of real volumes, beads,
heads and moving-worm points. `speed` needs 2 GB of temporary storage, and `workflow` 4 GB.
"""

import os
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import dynacomp
from dynacomp.imaging.beads import fit_channel_map, match_beads
from dynacomp.imaging.colours import find_cells
from dynacomp.shipped import PROJECT
from dynacomp.simulation import movies
from dynacomp.simulation.microscope import Microscope
from dynacomp.simulation.worms import WormParameters, simulate_worm

RATE_HZ = 6.0
ACTIVITY_STD = {"reverse": 0.3, "forward": 0.15}
MIRRORING_MATRIX = ((1.0, -0.02), (0.0, -0.89))  # as in the real calibrations
POSITION_COLUMNS = ["x_um", "y_um", "z_um"]


def compute_f1(detected: np.ndarray, expected: np.ndarray, tolerance_um: float) -> float:
    distances = cdist(detected, expected)
    pairs = linear_sum_assignment(distances >= tolerance_um)
    return 2 * np.sum(distances[pairs] < tolerance_um) / (len(detected) + len(expected))


def load_moving_worm(data_directory: Path) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return the positions and the identity labels of the nuclei in each volume."""
    arrays = dict(np.load(data_directory / "moving_worm_points.npz"))
    masks = [arrays["volume"] == volume for volume in np.unique(arrays["volume"])]
    positions = [arrays["xyz_um"][mask].astype(float) for mask in masks]
    return positions, [arrays["label"][mask] for mask in masks]


def load_head_tables(data_directory: Path) -> list[pd.DataFrame]:
    cells = pd.read_csv(data_directory / "neuropal_heads.csv", dtype={"animal": str})
    return [head for _, head in cells.groupby("animal")]


def benchmark_nuclei(data_directory: Path) -> None:
    rng, voxel_um = np.random.default_rng(0), np.array([0.75, 0.75, 1.5])
    for path in sorted(data_directory.glob("real_volume_*.npz")):
        arrays = np.load(path)
        image, expected = arrays["image_czyx"][0], arrays["points_zyx"][:, ::-1] * voxel_um
        expected = expected[np.isfinite(expected[:, 0])]
        detections = {
            f"voxel × {scale}": dynacomp.find_nuclei(image, scale * voxel_um) / scale
            for scale in (1, 0.6, 0.8, 1.25)
        }
        for photons in (2.0, 0.5):
            noisy_image = rng.poisson(photons * image + 5) + 100
            detections[f"{photons} photons a count"] = dynacomp.find_nuclei(noisy_image, voxel_um)
        f1_by_case = {
            case: f"{compute_f1(detected, expected, 3):.2f}"
            for case, detected in detections.items()
        }
        print(path.name, f1_by_case)

    clouds = [head[POSITION_COLUMNS].to_numpy() for head in load_head_tables(data_directory)[7::10]]
    clouds += load_moving_worm(data_directory)[0][43::90]
    rendered_voxel_um = (0.42, 0.42, 1.5)
    for photons in (300, 40):
        scores = []
        for cloud in clouds:
            centres = cloud - cloud.min(axis=0) + 6
            voxel_counts = ((centres.max(axis=0) + 6) / rendered_voxel_um).astype(int)
            microscope = Microscope(tuple(voxel_counts), rendered_voxel_um)
            brightness = photons * rng.lognormal(0, 0.5, len(cloud))
            radii_um = rng.normal(1.6, 0.2, len(cloud))
            image = microscope.render_volume(centres, brightness, radii_um, rng)
            scores.append(compute_f1(dynacomp.find_nuclei(image, rendered_voxel_um), centres, 2))
        minimum, median = np.quantile(scores, [0, 0.5])
        print(
            f"{len(scores)} rendered, {photons} photons: median {median:.2f}, least {minimum:.2f}"
        )


def benchmark_beads(data_directory: Path) -> None:
    rng, rows = np.random.default_rng(0), []
    for _, pairs in pd.read_csv(data_directory / "bead_pairs.csv").groupby("calibration"):
        red, green = pairs[["red_x", "red_y"]].to_numpy(), pairs[["green_x", "green_y"]].to_numpy()
        paired_fit = fit_channel_map(red, green)
        # Without the pairing, with an eighth of the green beads removed and a sixth spurious added.
        spurious_red, spurious_green = rng.uniform(0, 512, (2, len(red) // 6, 2))
        shuffled_green = rng.permutation(np.vstack([green[len(red) // 8 :], spurious_green]))
        try:
            channel_map = match_beads(np.vstack([red, spurious_red]), shuffled_green).channel_map
            unpaired_error_px = np.median(np.linalg.norm(channel_map(red) - green, axis=1))
        except dynacomp.InputError:
            unpaired_error_px = np.nan
        rows.append(
            {
                "left_out_px": paired_fit.median_residual_px,
                "within_3_px": paired_fit.median_residual_px <= 3,
                "bad": paired_fit.is_outlier.sum(),
                "mirrored": paired_fit.is_mirrored,
                "unpaired_px": unpaired_error_px,
            }
        )
    print(pd.DataFrame(rows).agg(["count", "median", "max", "sum"]))


def predict_names(centres: np.ndarray, colours: np.ndarray) -> np.ndarray:
    try:
        return dynacomp.name_neurons(centres, colours)["name"].values
    except dynacomp.InputError:
        return np.full(len(centres), "")


def benchmark_colours(data_directory: Path) -> None:
    """Compare naming from annotated cells with naming from cells detected in a rendered image.

    The atlas was fitted to these heads, so only the difference in accuracy is meaningful.
    """
    rows, voxel_um = [], (0.32, 0.32, 1.0)
    for head in load_head_tables(data_directory)[3::7]:
        centres, colours = head[POSITION_COLUMNS].to_numpy(), head[["r", "g", "b"]].to_numpy()
        extent_um = 2 * np.abs(centres - centres.mean(axis=0)).max(axis=0) + 10
        microscope = Microscope(tuple((extent_um / voxel_um).astype(int)), voxel_um)
        scaled_colours = colours / np.quantile(colours, 0.95, axis=0)
        image = movies.render_neuropal_volume(microscope, centres, scaled_colours, 0)
        centres = centres - centres.mean(axis=0) + microscope.field_of_view_um / 2
        detected, measured_colours = find_cells(image.swapaxes(0, 1), np.array(voxel_um))
        distances, true_names = cdist(centres, detected), head["name"].fillna("").to_numpy(str)
        is_labelled = (true_names != "") & (np.char.find(true_names, "?") < 0)
        is_correct_from_points = predict_names(centres, colours) == true_names
        image_names = predict_names(detected, measured_colours)[distances.argmin(axis=1)]
        is_correct_from_image = (image_names == true_names) & (distances.min(axis=1) < 2)
        rows.append(
            {
                "f1": compute_f1(detected, centres, 2),
                "from_points": is_correct_from_points[is_labelled].mean(),
                "from_image": is_correct_from_image[is_labelled].mean(),
            }
        )
    print(pd.DataFrame(rows).round(2).agg(["count", "mean", "median", "min"]))


def benchmark_speed(data_directory: Path) -> None:
    """Time `extract_traces` on 20 rendered volumes that are repeated three times."""
    microscope, volume_count = Microscope((512, 512, 33), (0.42, 0.42, 1.5)), 60
    setup = movies.ImagingSetup(microscope, MIRRORING_MATRIX, (3, -4))
    centres, neurons = (arrays[::30][:20] for arrays in load_moving_worm(data_directory))
    volumes = islice(
        cycle(movies.render_movie(setup, centres, neurons, np.ones((20, 100)), 0)), volume_count
    )
    with TemporaryDirectory() as directory:
        movie_path, beads_path = Path(directory, "movie.tif"), Path(directory, "beads.tif")
        movies.write_hyperstack(movie_path, volumes, volume_count, microscope, RATE_HZ)
        movies.write_hyperstack(beads_path, [movies.render_beads(setup, 0)[None]], 1, microscope)
        for run_label in ("first, with imports", "second"):
            with movie_path.open("rb") as file:  # evict the movie from the page cache
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            wall_start, cpu_start = time.perf_counter(), time.process_time()
            dynacomp.extract_traces(movie_path, beads=beads_path, threads=2)
            wall_s, cpu_s = time.perf_counter() - wall_start, time.process_time() - cpu_start
            print(
                f"{run_label}: {volume_count / wall_s:.1f} volumes/s; "
                f"{cpu_s / volume_count:.3f} CPU s per volume"
            )


def correlate_with_truth(activity: np.ndarray, traces: xr.DataArray) -> np.ndarray:
    """Return each column of `activity`'s correlation with its track, or 0 if it has no track."""
    neuron_count = activity.shape[1]
    matrix = pd.DataFrame(np.hstack([activity, traces])).corr(min_periods=100).to_numpy()
    matrix = np.nan_to_num(matrix[:neuron_count, neuron_count:])
    neurons, tracks = linear_sum_assignment(-matrix)
    correlations = np.zeros(neuron_count)
    correlations[neurons] = matrix[neurons, tracks]
    return correlations


def benchmark_workflow(data_directory: Path) -> None:
    """Run the workflow on a movie that is rendered from the real moving worm's positions.

    Unlabelled detections are rendered with a new random brightness in every volume.
    """
    microscope = Microscope((200, 200, 34), (0.84, 0.84, 1.5))
    setup = movies.ImagingSetup(microscope, MIRRORING_MATRIX, (3, -4), flash_volumes=(20,))
    centres, neurons = load_moving_worm(data_directory)
    neuron_count, duration_s = max(map(max, neurons)) + 1, len(centres) / RATE_HZ
    parameters = WormParameters(ACTIVITY_STD, {}, duration_s, RATE_HZ, neuron_count, gap_s=0)
    worm = simulate_worm(parameters, 0)
    volumes = movies.render_movie(setup, centres, neurons, worm.activity, 0)
    with TemporaryDirectory() as directory:
        study = Path(directory)
        movies.write_hyperstack(study / "movie.tif", volumes, len(centres), microscope, RATE_HZ)
        bead_volume = movies.render_beads(setup, 0)[None]
        movies.write_hyperstack(study / "beads.tif", [bead_volume], 1, microscope)
        pd.DataFrame({"state": worm.state}).to_csv(study / "states.csv", index=False)
        (study / "sheet.csv").write_text(
            "recording,path,beads,behaviour,simulated\nworm,movie.tif,beads.tif,states.csv,true\n"
        )
        (study / "config.yaml").write_text(
            "{study: real, recordings: sheet.csv, latent_dims: [4], seeds: [0], "
            "windows: {lengths_s: [8], stride_s: 4}}"
        )
        command = ["snakemake", "-s", PROJECT / "workflow/Snakefile", "--configfile", "config.yaml"]
        subprocess.run([*command, "-c2", "-q", "all"], cwd=study, check=True)
        results = study / "results/real"
        print((results / "logs/extract_traces/worm.log").read_text())
        recording = xr.load_dataset(results / "recordings/worm.nc")
        corrected = xr.load_dataset(results / "traces/worm.nc")
        for label, traces in {
            "green": recording["green"],
            "green over red": recording["green"] / recording["red"],
            "after TMAC": corrected["activity"].where(~corrected["filled"].astype(bool)),
        }.items():
            quartiles = np.quantile(correlate_with_truth(worm.activity, traces), [0.25, 0.5, 0.75])
            print(f"{label}: quartiles of correlation {quartiles.round(3)}")
        print(f"planted {ACTIVITY_STD}\n{(results / 'tables/ranking.tsv').read_text()}")


BENCHMARKS = {
    "nuclei": benchmark_nuclei,
    "beads": benchmark_beads,
    "colours": benchmark_colours,
    "speed": benchmark_speed,
    "workflow": benchmark_workflow,
}

if __name__ == "__main__":
    BENCHMARKS[sys.argv[1]](Path(sys.argv[2]))
