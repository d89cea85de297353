"""Two figures per movie: the tracking quality, and a contact sheet of tracks over images."""

import textwrap
from math import ceil

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from dynacomp.plotting import marks, style

_CONTACT_VOLUME_COUNT, _WORST_VOLUME_COUNT = 6, 2
_STATUS_COLOURS = {"not found": "white", "left out as doubtful": style.ORANGE, "used": style.BLUE}
_TRACK_COLOURS = (style.ORANGE, style.SKY, style.YELLOW, "white")


def plot_tracking(
    name: str, detections: xr.Dataset, calibration: xr.Dataset, simulated: bool
) -> style.Plot:
    """Draw the tracking quality. `detections` has each nucleus's `track` and `fate` (0 if used)."""
    time, volume, track = (detections[key].values for key in ("time", "seen_in", "track"))
    is_used = detections["fate"].values == 0
    nuclei = pd.DataFrame(
        {key: detections[key].values[is_used] for key in ("seen_in", "red", "green")}
    )
    plotted_data = pd.DataFrame(
        {
            "time_s": time,
            "found": np.bincount(volume, minlength=len(time)),
            "used": np.bincount(volume[is_used], minlength=len(time)),
        }
    ).join(nuclei.groupby("seen_in").median().add_prefix("median_"))
    status_codes = np.zeros((detections.sizes["neuron"], len(time)), np.int8)
    status_codes[track[track >= 0], volume[track >= 0]] = 1 + is_used[track >= 0]

    note_lines = [line for note in detections.attrs["notes"] for line in textwrap.wrap(note, 125)]
    figure = style.create_figure(style.PAGE_IN, 6.8 + 0.14 * len(note_lines), simulated=simulated)
    panels = figure.subplot_mosaic(
        "aaa;bbb;ccc;dde;ttt", height_ratios=[0.8, 0.8, 2, 1.8, 0.14 * len(note_lines)]
    )
    count_axes, brightness_axes, raster_axes = (panels[key] for key in "abc")
    count_axes.set_title(marks.shorten_label(name, 70), weight="bold", size=9)
    count_axes.plot(time, plotted_data["found"], color=style.GREY, label="found", lw=0.6)
    count_axes.plot(time, plotted_data["used"], color=style.BLUE, label="used", lw=0.6)
    if len(flash_times := detections["flash_s"].values):
        count_axes.plot(
            flash_times, 0 * flash_times, "^", color=style.VERMILION, label="flash", clip_on=False
        )
    count_axes.set(ylabel="Nuclei", ylim=(0, None))
    brightness_axes.plot(
        time, plotted_data["median_red"], color=style.VERMILION, label="red", lw=0.6
    )
    brightness_axes.plot(
        time, plotted_data["median_green"], color=style.GREEN, label="green", lw=0.6
    )
    brightness_axes.set(ylabel="Median\nbrightness", ylim=(0, None))
    raster_axes.imshow(
        status_codes,
        aspect="auto",
        cmap=ListedColormap(list(_STATUS_COLOURS.values())),
        extent=(-0.5, len(time) - 0.5, len(status_codes) + 0.5, 0.5),
        vmin=0,
        vmax=2,
        interpolation_stage="rgba",
    )
    raster_axes.set(xlabel="Volume", ylabel="Track")
    legend_handles = [
        Patch(facecolor=colour, edgecolor=style.GREY, label=label)
        for label, colour in _STATUS_COLOURS.items()
    ]
    raster_axes.legend(handles=legend_handles, ncols=3, loc="lower right", bbox_to_anchor=(1, 0.98))
    for axes in (count_axes, brightness_axes):
        axes.set(xlim=time[[0, -1]], xlabel="Time (s)")
        axes.legend(ncols=3, loc="lower right")
    _draw_mean_shape(panels["d"], detections, (status_codes == 2).mean(axis=1))
    _draw_beads(panels["e"], calibration)
    for key in "abcde":
        style.set_panel_letter(panels[key], key)
    panels["t"].set_axis_off()
    panels["t"].text(0, 1, "\n".join(note_lines), va="top", size=6.5, in_layout=False)
    return style.Plot(figure, plotted_data)


def select_contact_volumes(detections: xr.Dataset) -> list[int]:
    """Return evenly spaced volume indices, and those with the lowest fraction of used nuclei."""
    volume, is_used = detections["seen_in"].values, detections["fate"].values == 0
    nonempty_volumes = np.unique(volume)
    used_fraction = (
        np.bincount(volume, is_used)[nonempty_volumes] / np.bincount(volume)[nonempty_volumes]
    )
    spaced_indices = np.linspace(
        0, len(nonempty_volumes) - 1, _CONTACT_VOLUME_COUNT - _WORST_VOLUME_COUNT
    ).astype(int)
    used_fraction[spaced_indices] = np.inf
    return np.unique(
        nonempty_volumes[
            [*spaced_indices, *np.argsort(used_fraction, kind="stable")[:_WORST_VOLUME_COUNT]]
        ]
    ).tolist()


def plot_contact_sheet(
    name: str, detections: xr.Dataset, projections: dict[int, np.ndarray], simulated: bool
) -> style.Plot:
    """Draw track numbers over `projections`, the red channel's z projection by volume index."""
    voxel_um = detections["voxel_um"].values[:2]
    selected = detections.isel(nucleus=np.isin(detections["seen_in"].values, list(projections)))
    table = pd.DataFrame(selected["position_um"].values[:, :2], columns=["x_um", "y_um"]).assign(
        volume=selected["seen_in"].values,
        track=selected["track"].values + 1,
        used=selected["fate"].values == 0,
    )
    positions = table.groupby("volume")[["x_um", "y_um"]]
    width, height = (positions.max() - positions.min()).max() + 10
    column_count = 2 if width > 0.6 * height else 3
    row_count = ceil(len(projections) / column_count)
    width_in = 2 * style.PAGE_IN
    height_in = (
        min(row_count * (width_in / column_count * height / width + 0.25), 2 * width_in) + 0.5
    )
    figure = style.create_figure(width_in, height_in, simulated=simulated)
    panels = figure.subplots(row_count, column_count, squeeze=False).ravel()
    for axes in panels:
        axes.set_axis_off()
    for axes, (volume, projection) in zip(panels, projections.items(), strict=False):
        volume_nuclei = table[table["volume"] == volume]
        low, high = np.quantile(projection, [0.3, 0.9995])
        right, bottom = (np.array(projection.shape[::-1]) - 0.5) * voxel_um
        axes.imshow(
            np.sqrt(np.clip(projection - low, 0, high - low)),
            cmap="gray",
            vmax=2 * np.sqrt(high - low),  # dim enough for numbers to show on the nuclei
            extent=(-voxel_um[0] / 2, right, bottom, -voxel_um[1] / 2),
        )
        _annotate_nuclei(axes, volume_nuclei)
        x, y = ((positions.max() + positions.min()) / 2).loc[volume]
        axes.set(xlim=(x - width / 2, x + width / 2), ylim=(y + height / 2, y - height / 2))
        volume_label = f"volume {volume}, {detections['time'].values[volume]:.1f} s"
        axes.set_title(
            f"{volume_label}: {volume_nuclei['used'].sum()} of {len(volume_nuclei)} nuclei used",
            loc="left",
            size=9,
        )
    figure.supxlabel(
        f"{marks.shorten_label(name, 70)}, tracking {detections.attrs['tracking']}. Numbers are "
        f"tracks; a cross is a nucleus that was not used. Each picture is {width:.0f} µm wide.",
        size=9,
    )
    return style.Plot(figure, table)


def _annotate_nuclei(axes: Axes, nuclei: pd.DataFrame) -> None:
    unused_nuclei = nuclei[~nuclei["used"]]
    axes.plot(unused_nuclei["x_um"], unused_nuclei["y_um"], "x", color=style.VERMILION, ms=4)
    for x, y, track in nuclei.loc[nuclei["used"], ["x_um", "y_um", "track"]].itertuples(
        index=False
    ):
        colour = _TRACK_COLOURS[track % len(_TRACK_COLOURS)]
        axes.text(
            x,
            y,
            str(track),
            color=colour,
            size=7,
            weight="bold",
            ha="center",
            va="center",
            in_layout=False,
        )


def _draw_mean_shape(axes: Axes, detections: xr.Dataset, used_fraction: np.ndarray) -> None:
    x, y, _ = detections["shape_um"].values.T
    is_named = detections["name"].values != ""
    dots = axes.scatter(
        x,
        y,
        14,
        used_fraction,
        vmin=0,
        vmax=1,
        edgecolors=np.where(is_named, "black", "none").tolist(),
        linewidths=0.6,
    )
    axes.figure.colorbar(dots, ax=axes, label="Share of volumes used", shrink=0.8)
    axes.set(
        xlabel="µm", ylabel="µm", title=f"Mean shape; {is_named.sum()} named tracks are ringed"
    )
    axes.set_aspect("equal", "datalim")


def _draw_beads(axes: Axes, calibration: xr.Dataset) -> None:
    if not calibration.sizes["bead"]:
        axes.set_axis_off()
        axes.text(0.5, 0.5, "No beads were given", ha="center", transform=axes.transAxes)
        return
    (x, y), residual_px, is_bad = (
        calibration["red_px"].values.T,
        calibration["miss_px"].values,
        calibration["bad"].values,
    )
    dots = axes.scatter(
        x[~is_bad],
        y[~is_bad],
        14,
        residual_px[~is_bad],
        vmin=0,
        vmax=max(3, residual_px[~is_bad].max()),
    )
    axes.plot(x[is_bad], y[is_bad], "x", color=style.VERMILION, ms=5)
    axes.figure.colorbar(dots, ax=axes, label="Miss (px)", shrink=0.8)
    axes.set(xlabel="x (px)", ylabel="y (px)", title=f"Beads; {is_bad.sum()} bad (×)")
    axes.set_aspect("equal", "datalim")
    axes.invert_yaxis()
