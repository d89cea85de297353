"""Count the values that outlier detection masks in real worms, and the corrupted frames it finds.

python benchmarks/outliers.py DIRECTORY    # of the Flavell lab's HDF5 files (Dag et al. 2023)
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

import dynacomp
from dynacomp.core.metadata import TraceMetadata
from dynacomp.preprocessing.traces import prepare_traces

CORRUPTED_FRAME_COUNT = 6


def main(data_directory: Path) -> None:
    rng, counts = np.random.default_rng(0), Counter[str]()
    for path in sorted(data_directory.glob("*.h5")):
        recording = dynacomp.read(path)
        values, time = recording["activity"].values, recording["time"].values
        counts["values"] += values.size
        counts["values left out"] += values.size - int((~prepare_traces(recording)["filled"]).sum())
        frames, source_frames = rng.choice(len(values), (2, CORRUPTED_FRAME_COUNT), replace=False)
        counts["frames corrupted in each way"] += CORRUPTED_FRAME_COUNT
        corruptions = {
            "neurons shuffled": rng.permuted(values[frames], axis=1),
            "swapped": values[source_frames],
        }
        for corruption, rows in corruptions.items():
            corrupted = recording.copy(deep=True)
            corrupted["activity"].values[frames] = rows
            detected_times = TraceMetadata.from_dataset(prepare_traces(corrupted)).left_out_frames
            counts[f"found, {corruption}"] += int(np.isin(time[frames], detected_times).sum())
    for name, count in counts.items():
        print(f"{name}: {count:,}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
