"""Write the demo's simulated worms in the file formats of real recordings."""

from pathlib import Path

import numpy as np
import pandas as pd

from dynacomp.io import provenance
from dynacomp.io.atomic_write import write_atomically
from dynacomp.simulation.crawling import crawl, write_crawl
from dynacomp.simulation.worms import WormParameters, simulate_worm

# These values set the ranking, so the demo tests the workflow and is no evidence about real worms.
ACTIVITY_STD = {"reverse": 0.30, "turn": 0.36, "forward": 0.28, "pause": 0.10}
ARTEFACT_STD = {"reverse": 0.08, "turn": 0.10, "forward": 0.06, "pause": 0.02}
# Reversals and turns have the most dimensions. Forward and pause differ only in amplitude.
SOURCE_DECAY = {"forward": 0.72, "pause": 0.72, "immobilised": 0.3}
# Bouts are long enough for some windows to lie entirely within each state.
BOUT_RANGES_S = dict.fromkeys(ACTIVITY_STD, (28.0, 34.0))
WORMS = {
    "moving": WormParameters(
        ACTIVITY_STD, ARTEFACT_STD, source_decay=SOURCE_DECAY, bout_ranges_s=BOUT_RANGES_S
    ),
    "immobilised": WormParameters(
        {"immobilised": 0.08}, {"immobilised": 0.01}, source_decay=SOURCE_DECAY
    ),
    "gfp-moving": WormParameters(
        dict.fromkeys(ACTIVITY_STD, 0.0), ARTEFACT_STD, bout_ranges_s=BOUT_RANGES_S
    ),
    "gfp-immobilised": WormParameters({"immobilised": 0.0}, {"immobilised": 0.01}),
}


def simulate_worms(files: list[Path]) -> None:
    """Write `files`, whose directory names `<group>-<number>` set the parameters and the seed."""
    for directory in sorted({file.parent for file in files}):
        group, _, worm_number = directory.name.rpartition("-")
        seed = 100 * list(WORMS).index(group) + int(worm_number)
        provenance.get_provenance().seeds.add(seed)
        recording = simulate_worm(WORMS[group], seed)
        for channel, values in (("green", recording.green), ("red", recording.red)):
            table = pd.DataFrame(values, pd.Index(np.round(recording.time, 4), name="time_s"))
            with write_atomically(directory / f"{channel}.tsv") as temporary_path:
                table.round(1).add_prefix("neuron_").to_csv(temporary_path, sep="\t")
        if group.endswith("moving"):
            motion = crawl(recording.time, recording.state, seed)
            write_crawl(motion, directory / "centerlines.wcon", directory / "stage.csv")
