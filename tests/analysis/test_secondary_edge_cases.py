"""Secondary tables and sentences for studies with missing or degenerate inputs."""

import numpy as np
import pytest

from analyses import fit_recording_array
from dynacomp.analysis.study_analysis import analyse_study
from dynacomp.core.tables import SECONDARY_TABLES, TABLE_COLUMNS
from dynacomp.reporting.secondary import SECONDARY_SECTIONS as SENTENCES

STATES = np.repeat(np.tile(["rest", "run"], 4), 30)
SKIPPED_SCORES = dict.fromkeys(
    ["signal_floor", "noise_variance", "signal_variance"], np.nan
)  # for speed
FOOD = {"event": "food", "start_s": 60.0, "stop_s": None}


@pytest.fixture(scope="module")
def recordings():
    values = np.random.default_rng(0).normal(size=(6, len(STATES), 4)).cumsum(axis=1)
    grid = {"methods": ["pca"], "latent_dims": [2], "controls": {"shuffled_windows": 0}}
    return [
        fit_recording_array(f"a{index}", traces, STATES, **grid)
        for index, traces in enumerate(values)
    ]


def modify_recording(recording, states=STATES, events=(FOOD,), scores=None, **row):
    behaviour = recording.behaviour.assign(
        state=("time", np.broadcast_to(states, len(STATES))),
        velocity=("time", np.where(STATES == "run", 1.0, np.nan) * np.arange(len(STATES))),
    ).assign_attrs(events=[*events], covariates=["velocity"])
    table = recording.fits.assign(**SKIPPED_SCORES | (scores or {}))
    return recording._replace(row=recording.row | row, behaviour=behaviour, fits=table)


def replace_every_third(value, column):
    return lambda rows: rows[column].mask(np.arange(len(rows)) % 3 == 0, value)


EDGE_CASES = {
    "one animal": lambda index: {"animal": "only", "factors": {"day": str(index % 2)}},
    "no labels": lambda index: {"states": ""},
    "a state each": lambda index: {"states": "ab"[index % 2], "group": "xy"[index // 3]},
    "unlabelled stretches": lambda index: {
        "states": np.where(STATES == "run", "", "ab"[index % 2])
    },
    "empty levels": lambda index: {"factors": {"dose": ["", "10", "2"][index % 3], "sex": ""}},
    "controls": lambda index: {
        "indicator": "gfp" if index > 3 else "gcamp",
        "group": "xy"[index > 3],
    },
    "events outside": lambda index: {"events": [FOOD | {"start_s": t} for t in (-1e6, 1e6)]},
    "missing scores": lambda index: {
        "scores": {
            "dimension": replace_every_third(np.inf, "dimension"),
            "memory_bits": np.nan if index else 1.0,
            "status": replace_every_third("diverged", "status") if index else "diverged",
        }
    },
    "no usable fit": lambda index: {"scores": {"status": "diverged"}},
}


@pytest.mark.parametrize("get_overrides", EDGE_CASES.values(), ids=EDGE_CASES)
def test_secondary_tables_and_sentences_handle_edge_case(recordings, get_overrides):
    analysis = analyse_study(
        [
            modify_recording(recording, **get_overrides(index))
            for index, recording in enumerate(recordings)
        ],
        "any",
    )
    for name in SECONDARY_TABLES:
        table = analysis[name]
        assert [*table] == TABLE_COLUMNS[name]
        if "p_holm" in table:
            tested = table.dropna(subset="p_holm")
            assert (tested["p_holm"] >= tested["p"]).all()
            assert ((tested["n_animals"] >= 3) | (tested["test"] == "rotation")).all()
    for _, describe in SENTENCES.values():
        assert not any(" nan" in sentence for sentence in describe(analysis))


def test_event_does_not_replace_factor_of_same_name(recordings):
    study = [
        modify_recording(recording, factors={"food": "xy"[index % 2]})
        for index, recording in enumerate(recordings)
    ]
    table = analyse_study(study, "any")["interactions"]
    assert {*zip(table["factor"], table["level_a"], strict=True)} == {
        ("food", "x"),
        ("food (event)", "after"),
    }
