"""From fits to samples: average over seeds, then over each animal's windows in a state."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, Self, get_args

import numpy as np
import pandas as pd

from dynacomp.core.states import is_immobile_state, mark_fictive
from dynacomp.core.systems import WORM, System, get_profile
from dynacomp.core.text_columns import encode_text
from dynacomp.errors import InputError
from dynacomp.statistics.grouping import average_finite_by_code, combine_codes, sum_by_code
from dynacomp.statistics.t_tests import MIN_UNITS

MIN_WINDOWS = 3
# Tables are analysed with this label reserved, whatever the system.
CONTROL_INDICATOR = WORM.control_indicator
COVARIATES = ["n_neurons", "filled_share", "smoothing_frames"]
_REQUIRED_TEXT = ["recording", "animal", "condition", "indicator", "method", "state", "status"]
_REQUIRED_NUMERIC = ["window_s", "start_s", "latent_dim"]
_OPTIONAL_TEXT = ["group", "trace_kind", "units", "simulated", "system"]
_OPTIONAL_NUMERIC = ["rate_hz", *COVARIATES]
_SERIES_COLUMNS = ["animal", "recording", "window_s", "start_s", "state"]
_DESCRIPTOR_COLUMNS = ["trace_kind", "units", "simulated"]
_SCALE_LABELS = {"fold_change": "", "zscore": "z-scored", "as_given": "unscaled"}


class Sample(NamedTuple):
    """The animals with at least `MIN_WINDOWS` windows in one state or condition, sorted by name.

    The fields before `window_values` have one entry per animal.
    """

    animal: np.ndarray
    value: np.ndarray  # the mean over the animal's windows
    rate_hz: np.ndarray
    covariates: np.ndarray  # (animal, `COVARIATES`): means over windows, NaN where unknown
    trace_kind: np.ndarray
    recordings: np.ndarray  # the set of recordings that contain the state
    n_windows: np.ndarray
    window_values: np.ndarray  # the values of all animals' windows, concatenated
    label: str = ""
    # The `_SERIES_COLUMNS` and `value` of every state's windows, for the circular-shift test.
    ranking_windows: dict[str, np.ndarray] | None = None

    @classmethod
    def from_values(cls, values: pd.Series) -> Self:
        """Build a sample from `values` indexed by any independent unit, such as a simulated run."""
        values = values.dropna().sort_index()
        array, unit_count = values.to_numpy(dtype=float), len(values)
        return cls(
            animal=values.index.to_numpy(),
            value=array,
            rate_hz=np.full(unit_count, np.nan),
            covariates=np.full((unit_count, len(COVARIATES)), np.nan),
            trace_kind=np.full(unit_count, ""),
            recordings=np.full(unit_count, frozenset()),
            n_windows=np.ones(unit_count, int),
            window_values=array,
        )

    def select_animals(self, selection: np.ndarray) -> Self:
        """Index the animals by a mask or by positions. `window_values` is not filtered."""
        fields = self._fields[: self._fields.index("window_values")]
        return self._replace(**{name: getattr(self, name)[selection] for name in fields})

    def has_same_animals(self, other: Self) -> bool:
        return self.animal.tolist() == other.animal.tolist()

    def shares_recording_with(self, other: Self) -> bool:
        return not set().union(*self.recordings).isdisjoint(set().union(*other.recordings))

    def find_animals_in(self, other: Self) -> np.ndarray:
        """Return a mask of the animals that are also in `other`."""
        other_animals = set(other.animal.tolist())
        return np.array([animal in other_animals for animal in self.animal.tolist()], bool)


def average_over_seeds(fits: pd.DataFrame, keys: list[str], columns: Sequence[str]) -> pd.DataFrame:
    """Average the finite values of `columns` over unflagged `fits`, indexed by `keys`."""
    usable = fits.loc[fits["status"] == "ok", [*keys, *columns]]
    groups = usable.groupby(keys, observed=True, dropna=False)
    codes, index = groups.ngroup().to_numpy(int), groups.size().index
    means = {
        name: average_finite_by_code(usable[name].to_numpy(float), codes, len(index))
        for name in columns
    }
    return pd.DataFrame(means, index)


class WindowIndex:
    """Maps each usable fit of `table` to its labelled window, once for any number of scores.

    `windows` has a sorted row per labelled window and analysis.
    """

    def __init__(self, table: pd.DataFrame) -> None:
        _require_columns(table, [])
        keys = {
            name: _encode_labels(table.get(name), len(table))
            for name in _REQUIRED_TEXT + _OPTIONAL_TEXT
        } | {
            name: _encode_numbers(table.get(name), len(table))
            for name in _REQUIRED_NUMERIC + _OPTIONAL_NUMERIC
        }
        status = keys.pop("status")
        rows = np.flatnonzero((status.labels == "ok")[status.codes])
        combined = combine_codes((column.codes[rows] for column in keys.values()), len(rows))
        _, first_rows, codes = np.unique(combined, return_index=True, return_inverse=True)
        columns = {name: column.decode(rows[first_rows]) for name, column in keys.items()}
        columns["animal"] = np.where(
            columns["animal"] == "", columns["recording"], columns["animal"]
        )
        simulated = keys["simulated"]
        is_true = np.array([label.lower() in ("true", "1") for label in simulated.labels])
        columns["simulated"] = is_true[simulated.codes[rows[first_rows]]]
        _apply_profile_defaults(columns)
        is_labelled = columns["state"] != ""
        self.windows = {name: column[is_labelled] for name, column in columns.items()}
        self._rows = rows[is_labelled[codes]]
        self._codes = (is_labelled.cumsum() - 1)[codes[is_labelled[codes]]]

    def average_scores(self, scores: pd.Series) -> np.ndarray:
        """Return each window's mean of the finite `scores`, which have a value per row of fits."""
        values = _convert_to_numeric(scores).to_numpy(float, na_value=np.nan)[self._rows]
        return average_finite_by_code(values, self._codes, len(self.windows["state"]))

    def compute_means(self, scores: pd.Series) -> pd.DataFrame:
        """Return the `windows` that have a mean of `scores`, with that mean as `value`."""
        columns = self.windows | {"value": self.average_scores(scores)}
        rows = np.flatnonzero(~np.isnan(columns["value"]))
        return pd.DataFrame(
            {
                name: pd.array(column[rows], str) if column.dtype == object else column[rows]
                for name, column in columns.items()
            },
            copy=False,
        )


def compute_window_means(table: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Return a sorted row per labelled window and analysis, with `measure`'s mean as `value`."""
    _require_columns(table, [str(measure)])
    return WindowIndex(table).compute_means(table[measure])


def _require_columns(table: pd.DataFrame, measures: list[str]) -> None:
    required = [*_REQUIRED_TEXT, *_REQUIRED_NUMERIC, *measures]
    if missing := [name for name in required if name not in table]:
        raise InputError(
            f"the table of windows has no column {', '.join(map(repr, missing))}; it has "
            f"{', '.join(map(str, table.columns))}. Pass a table with the columns of windows.tsv"
        )


def _apply_profile_defaults(windows: dict[str, np.ndarray]) -> None:
    """Fill empty labels in place, and mark the states of immobile animals as fictive.

    An immobile recording that has no states gets its condition as its state.
    """
    for system in set(windows["system"].tolist()):
        # `system` is optional in a user's table, and defaults to worms as it does in the config.
        profile = get_profile(system) if system in get_args(System) else WORM
        is_system = windows["system"] == system
        for column, choices in profile.column_choices.items():
            windows[column][is_system & (windows[column] == "")] = next(iter(choices))
        if condition := profile.immobile_condition:
            is_immobile = is_system & (windows["condition"] == condition)
            recordings, states = (windows[name][is_immobile] for name in ("recording", "state"))
            labelled_recordings = set(recordings[states != ""].tolist())
            windows["state"][is_immobile] = [
                mark_fictive(state) if recording in labelled_recordings else condition
                for recording, state in zip(recordings, states, strict=True)
            ]


def pool_fictive_states(windows: pd.DataFrame) -> pd.DataFrame:
    """Give every window of an immobilised worm its condition as its state, as the paper does."""
    is_immobile = windows["condition"] == WORM.immobile_condition
    return windows.assign(state=windows["state"].mask(is_immobile, WORM.immobile_condition))


def select_main_indicator(table: pd.DataFrame) -> pd.DataFrame:
    """Select the rows of the indicator with the most recordings; GFP only if there is no other."""
    counts = table.groupby("indicator")["recording"].nunique()
    indicator = min(
        counts.index, key=lambda name: (name == CONTROL_INDICATOR, -counts[name]), default=""
    )
    return table[table["indicator"] == indicator]


def select_group_with_controls(windows: pd.DataFrame, group: str) -> pd.DataFrame:
    """Select the windows of `group`, adding all GFP controls if it has none of its own."""
    is_control, is_selected = windows["indicator"] == CONTROL_INDICATOR, windows["group"] == group
    if not (is_control & is_selected).any():
        is_selected |= is_control
    return windows[is_selected].assign(group=group)


def extract_sample_columns(windows: pd.DataFrame, *extra_names: str) -> dict[str, np.ndarray]:
    """Return the columns of `windows` that `SampleBuilder` needs; NaN for those that it lacks."""
    return {
        name: np.asarray(windows[name].array if name in windows else np.full(len(windows), np.nan))
        for name in {*_SERIES_COLUMNS, *_OPTIONAL_NUMERIC, *_DESCRIPTOR_COLUMNS, *extra_names}
    }


def build_samples(windows: pd.DataFrame, by: str = "state") -> dict[str, Sample]:
    """Build a sample for each label in column `by` of one ranking's `windows`, sorted by label."""
    columns = extract_sample_columns(windows, by, "value")
    return SampleBuilder(columns, by).build_samples(columns["value"].astype(float))


class SampleBuilder:
    """Groups one ranking's `windows` by the column `by` and by animal, once for any scores."""

    def __init__(self, windows: Mapping[str, np.ndarray], by: str) -> None:
        self._series = {name: windows[name] for name in _SERIES_COLUMNS}
        label_codes, labels = pd.factorize(windows[by], sort=True, use_na_sentinel=False)
        animal_codes, animals = pd.factorize(windows["animal"], sort=True, use_na_sentinel=False)
        # A cell holds the windows of one animal with one label.
        cells, self._cell_codes, self._counts = np.unique(
            label_codes * len(animals) + animal_codes, return_inverse=True, return_counts=True
        )
        cell_labels, cell_animals = np.divmod(cells, len(animals) or 1)
        all_cells = self._describe_cells(windows, np.array(animals.tolist())[cell_animals])
        sorted_rows = np.argsort(self._cell_codes, kind="stable")
        # By label: the sample without its values, its cells, and its rows of `windows`.
        self._templates: dict[str, tuple[Sample, np.ndarray, np.ndarray]] = {}
        for label_code, label in enumerate(labels):
            is_selected = (cell_labels == label_code) & (self._counts >= MIN_WINDOWS)
            if label and is_selected.any():
                sample = all_cells.select_animals(is_selected)._replace(label=label)
                rows = sorted_rows[is_selected.repeat(self._counts)]
                self._templates[label] = sample, np.flatnonzero(is_selected), rows

    def build_samples(self, values: np.ndarray) -> dict[str, Sample]:
        """Build a sample for each label, sorted by label. `values` has one score per window."""
        means = np.bincount(self._cell_codes, values) / self._counts
        series = self._series | {"value": values}
        return {
            label: sample._replace(
                value=means[cells], window_values=values[rows], ranking_windows=series
            )
            for label, (sample, cells, rows) in self._templates.items()
        }

    def _describe_cells(self, windows: Mapping[str, np.ndarray], animals: np.ndarray) -> Sample:
        """Return a sample without values, which has an entry for each cell."""
        numeric = np.array([windows[name] for name in _OPTIONAL_NUMERIC], float).T
        numeric[np.isinf(numeric)] = np.nan
        sums, counts = sum_by_code(numeric, self._cell_codes, len(animals))
        means = _divide_if_mostly_finite(sums, counts, self._counts[:, None])
        recording_codes, recording_names = pd.factorize(windows["recording"])
        first_rows = np.unique(recording_codes, return_index=True)[1]
        descriptors = (windows[name][first_rows] for name in _DESCRIPTOR_COLUMNS)
        kinds = {
            name: describe_trace_kind(*fields)
            for name, *fields in zip(recording_names, *descriptors, strict=True)
        }
        recordings = _collect_by_code(recording_names, recording_codes, self._cell_codes)
        return Sample(
            animal=animals,
            value=np.full(len(animals), np.nan),
            rate_hz=means[:, 0],
            covariates=means[:, 1:],
            trace_kind=np.array(
                [" + ".join(sorted({kinds[name] for name in names})) for names in recordings]
            ),
            recordings=np.array(recordings),
            n_windows=self._counts,
            window_values=np.zeros(0),
        )


def _collect_by_code(
    names: np.ndarray, name_indices: np.ndarray, codes: np.ndarray
) -> list[frozenset[str]]:
    """Return the set of `names[name_indices]` for each of the consecutive `codes`."""
    pair_codes, indices = np.divmod(np.unique(codes * len(names) + name_indices), len(names) or 1)
    bounds = np.flatnonzero(np.diff(pair_codes, prepend=-1, append=-1)).tolist()
    members = names[indices].tolist()
    return [frozenset(members[start:stop]) for start, stop in pairwise(bounds)]


def average_finite(values: np.ndarray) -> np.ndarray:
    """Average each column's finite `values`; NaN unless at least half of them are finite."""
    is_finite = np.isfinite(values)
    sums = values.sum(axis=0, where=is_finite)
    return _divide_if_mostly_finite(sums, is_finite.sum(axis=0), max(len(values), 1))


def _divide_if_mostly_finite(
    sums: np.ndarray, finite_counts: np.ndarray, row_counts: np.ndarray | int
) -> np.ndarray:
    return sums / np.where(2 * finite_counts >= row_counts, finite_counts, np.nan)


def tabulate_unit_means(samples: dict[str, Sample]) -> np.ndarray:
    """Return a (unit, label) array of means. A unit is usually an animal.

    A few animals recorded both moving and immobilised would determine the whole difference between
    the conditions. Unless `MIN_UNITS` can be paired, each is a separate unit in each condition.
    """
    immobile_animals, moving_animals = set[str](), set[str]()
    for label, sample in samples.items():
        (immobile_animals if is_immobile_state(label) else moving_animals).update(sample.animal)
    can_pair = len(immobile_animals & moving_animals) >= MIN_UNITS
    units_by_label = [
        [(animal, is_unpaired) for animal in sample.animal.tolist()]
        for label, sample in samples.items()
        for is_unpaired in [is_immobile_state(label) and not can_pair]
    ]
    rows = {unit: row for row, unit in enumerate(sorted(set().union(*units_by_label)))}
    means = np.full((len(rows), len(samples)), np.nan)
    for column, units, sample in zip(means.T, units_by_label, samples.values(), strict=True):
        column[[rows[unit] for unit in units]] = sample.value
    return means


def describe_trace_kind(trace_kind: str, units: str, is_simulated: bool) -> str:
    parts = ["simulated" if is_simulated else "", _SCALE_LABELS.get(units, units), trace_kind]
    return " ".join(filter(None, parts))


class _EncodedColumn(NamedTuple):
    """A column as indices into its sorted `labels`."""

    codes: np.ndarray
    labels: np.ndarray

    def decode(self, rows: np.ndarray) -> np.ndarray:
        return self.labels[self.codes[rows]]


def _encode_labels(column: pd.Series | None, row_count: int) -> _EncodedColumn:
    """Convert labels to text, including those parsed as numbers. A missing cell becomes ""."""
    if column is None:
        return _EncodedColumn(np.zeros(row_count, np.int8), np.array([""], object))
    encoded = encode_text(column)
    texts = [
        f"{label:.0f}" if isinstance(label, float) and label.is_integer() else str(label)
        for label in encoded.categories.tolist()
    ]
    labels, indices = np.unique([*texts, ""], return_inverse=True)
    codes = indices.astype(np.min_scalar_type(len(labels)))[encoded.codes]
    return _EncodedColumn(codes, labels.astype(object))


def _encode_numbers(column: pd.Series | None, row_count: int) -> _EncodedColumn:
    if column is None:
        return _EncodedColumn(np.zeros(row_count, np.int8), np.array([np.nan]))
    values = _convert_to_numeric(column).to_numpy()
    codes, labels = pd.factorize(values, sort=True, use_na_sentinel=False)
    return _EncodedColumn(codes.astype(np.min_scalar_type(len(labels))), labels)


def _convert_to_numeric(column: pd.Series) -> pd.Series:
    try:
        return pd.to_numeric(column)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"column {column.name!r} must hold numbers: {error}; correct or empty that cell"
        ) from None
