"""The columns of the table of windows, which has one row for each fit."""

from dynacomp.core.scores import SCORES

IDENTITY_COLUMNS = ["recording", "animal", "condition", "indicator", "group", "simulated"]
ACQUISITION_COLUMNS = ["n_neurons", "rate_hz", "trace_kind", "correction", "units"]
WINDOW_COLUMNS = [
    *IDENTITY_COLUMNS,
    *("window_s", "start_s", "centre_s", "state", "state_share", "method", "latent_dim", "seed"),
    *(*SCORES, "status", "filled_share", "smoothing_frames", *ACQUISITION_COLUMNS, "system"),
]
