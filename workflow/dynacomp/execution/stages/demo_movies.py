"""Write the simulated movies of `config/movies.yaml` in the file formats of real recordings."""

from pathlib import Path

import numpy as np
import pandas as pd

from dynacomp.imaging.naming.atlas import read_atlas
from dynacomp.io import provenance
from dynacomp.io.netcdf import write_table
from dynacomp.simulation import movies
from dynacomp.simulation.microscope import Microscope
from dynacomp.simulation.worms import WormParameters, simulate_worm

# These values set the ranking, so the movies test the workflow and are no evidence about worms.
ACTIVITY_STD = {"reverse": 0.3, "forward": 0.12}
DURATION_S, RATE_HZ = 100.0, 3.0
MICROSCOPE = Microscope((152, 80, 24), (0.8, 0.8, 1.5))
IMAGING_SETUP = movies.ImagingSetup(
    MICROSCOPE,
    green_matrix=((1.0, 0.02), (0.01, -0.95)),
    green_shift_um=(2.0, -1.5),
    flash_volumes=(5,),
)


def simulate_movie(
    worm: int, movie: Path, beads: Path, neuropal: Path, behaviour: Path, truth: Path
) -> None:
    """Write the files of one animal, whose number `worm` is the seed."""
    seed = worm
    provenance.get_provenance().seeds.add(seed)
    head = read_atlas().typical_head()
    centres, atlas_indices = movies.sample_nuclei(head.positions_um, seed)
    parameters = WormParameters(
        ACTIVITY_STD, duration_s=DURATION_S, rate_hz=RATE_HZ, neuron_count=len(centres), gap_s=0
    )
    recording = simulate_worm(parameters, seed)
    time = np.arange(len(recording.time)) / RATE_HZ
    poses = movies.simulate_head_motion(centres, time, 1.0, seed)
    neuron_indices = [np.arange(len(centres))] * len(time)
    volumes = movies.render_movie(IMAGING_SETUP, poses, neuron_indices, recording.activity, seed)
    movies.write_hyperstack(movie, volumes, len(time), MICROSCOPE, RATE_HZ)
    movies.write_hyperstack(beads, [movies.render_beads(IMAGING_SETUP, seed)[None]], 1, MICROSCOPE)
    colours = head.colours[atlas_indices]
    colour_volume = movies.render_neuropal_volume(MICROSCOPE, centres, colours, seed)
    movies.write_hyperstack(neuropal, [colour_volume], 1, MICROSCOPE)
    write_table(pd.DataFrame({"time_s": time, "state": recording.state}), behaviour)
    activity = pd.DataFrame(recording.activity.round(4), columns=head.names[atlas_indices])
    write_table(pd.concat([pd.DataFrame({"time_s": time}), activity], axis=1), truth)
