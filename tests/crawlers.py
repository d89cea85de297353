"""Simulated worms with known states, and matching recordings."""

import numpy as np
import xarray as xr

from dynacomp.simulation.crawling import PIXELS_PER_MM, crawl
from dynacomp.simulation.filming import photograph

BOUTS = [
    ("forward", 20),
    ("reverse", 6),
    ("turn", 5),
    ("forward", 15),
    ("pause", 6),
    ("forward", 8),
]
IMAGE_SCALE = 0.4  # makes a rendered worm 100 pixels long
IMAGE_PIXELS_PER_MM = IMAGE_SCALE * PIXELS_PER_MM


def simulate_bouts(bouts=BOUTS, seed=0):
    """Return an empty 4 Hz recording, its true states, and the crawl sampled at 10 Hz."""
    states = np.repeat([name for name, _ in bouts], [4 * seconds for _, seconds in bouts])
    time = np.arange(len(states)) / 4
    return xr.Dataset(coords={"time": time}), states, crawl(time, states, seed)


def render_frames(simulation, frames=slice(None)):
    """Return the centerlines of `frames` scaled to 160 by 160 pixels, and their rendered images."""
    points, rng = (
        (simulation.centerlines_px[frames] - 256) * IMAGE_SCALE + 80,
        np.random.default_rng(0),
    )
    return points, [photograph(line, (160, 160), rng) for line in points]
