"""Stage that computes the modes of smooth pursuit, and each trial's sensory errors."""

from pathlib import Path

from dynacomp.errors import prefix_errors
from dynacomp.io.netcdf import write_dataset, write_table
from dynacomp.papers.stephens.pursuit.gaze import read_gaze_table, read_goettker_trials
from dynacomp.papers.stephens.pursuit.modes import pursuit_modes
from dynacomp.papers.stephens.pursuit.settings import PursuitSettings
from dynacomp.papers.stephens.settings import PursuitDataSettings


def find_modes(
    pursuit: PursuitDataSettings, public_trials: list[Path], seed: int, result: Path, table: Path
) -> None:
    """Write the modes to `result`, and the errors to `table`.

    `public_trials` lists the files of Goettker's data set, and is empty for any other data.
    """
    if public_trials:
        trials = read_goettker_trials(pursuit.trials, public_trials)
    else:
        trials = read_gaze_table(pursuit.trials)
    settings = pursuit.model_dump(include=set(PursuitSettings.model_fields))
    with prefix_errors(pursuit.trials):
        modes = pursuit_modes(
            trials.gaze_deg, trials.time_s, trials.direction_deg, trials.speed, seed, **settings
        )
    write_dataset(modes.assign_attrs(simulated=pursuit.simulated), result)
    errors = modes["errors"].to_pandas().add_prefix("error_").reindex(range(len(trials.names)))
    errors.insert(0, "trial", trials.names)
    errors.insert(1, "kept", errors.index.isin(modes["trial"].values))
    write_table(errors, table)
