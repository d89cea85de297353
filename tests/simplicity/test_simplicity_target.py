import numpy as np
import pandas as pd
import pytest

from dynacomp.simulation.crawling import crawl, write_crawl
from studies import Study
from synthetic_pursuit import build_gaze_table, simulate_pursuit

pytestmark = pytest.mark.slow


def test_simplicity_target_runs_on_user_files(tmp_path):
    rng = np.random.default_rng(0)
    states = np.tile(np.repeat(["forward", "reverse"], [120, 40]), 12)
    worm = crawl(np.arange(len(states)) / 10, states, seed=0)
    write_crawl(worm, tmp_path / "worm.wcon", tmp_path / "stage.csv")
    build_gaze_table(simulate_pursuit(40)[0]).to_csv(tmp_path / "gaze.csv", index=False)
    (tmp_path / "book.txt").write_text(" ".join(rng.choice(["that", "than", "what", "when"], 400)))
    is_burst = (rng.random((1, 100, 1)) < 0.1) & (np.arange(8) < 5)
    np.save(tmp_path / "spikes.npy", rng.random((20, 100, 8)) < np.where(is_burst, 0.9, 0.03))
    posture_settings = {"centerlines": "worm.wcon", "simulated": True}
    spike_settings = {"spikes": "spikes.npy", "axes": ["repeat", "bin", "cell"], "simulated": True}
    simplicity_settings = {
        "postures": {"mine": posture_settings},
        "crawls": {
            "mine": posture_settings
            | {"order": 3, "harmonics": 0, "draws": 20, "stimuli_s": [9, 50]}
        },
        "words": {"texts": ["book.txt"], "simulated": True},
        "retina": spike_settings | {"group_size": 5, "groups": 4},
        "pursuit": {"trials": "gaze.csv", "simulated": True},
        "states": {"samples": 30, "groups": 3, "group_size": 3},
    }
    study = Study.create(tmp_path, worm_count=1, simplicity=simplicity_settings)
    assert "rule download" not in study.run_snakemake("simplicity", "--printshellcmds")

    claims = study.read_table("claims_simplicity")
    assert len(claims) == 12
    assert claims["observed"].str.startswith("simulated").all()
    assert claims["verdict"].iloc[[0, 3, 11]].tolist() == [
        "reproduced",
        "inconclusive",
        "reproduced",
    ]
    labels = study.read_table("phase_mine").dropna()
    assert len(labels) > 0.6 * len(states)
    assert (labels["state"] == states[labels.index]).mean() > 0.95
    assert study.read_table("pursuit_errors")["kept"].all()
    assert study.read_table("state_entropy")["S2"].dropna().between(0.5, 3.3).sum() == 2
    plotted_values = pd.read_csv(
        study.results / "figures/simplicity_fig3_mine.tsv", sep="\t", usecols=[0]
    )
    assert "pause_probability" in set(plotted_values["quantity"])
    assert len(list(study.results.glob("figures/simplicity_fig*.png"))) == 5

    study.configure(
        simplicity=simplicity_settings
        | {"crawls": {}, "pursuit": None, "words": None, "postures": {}}
    )
    assert "fit_" not in study.run_snakemake("simplicity", "--printshellcmds")
    assert (study.read_table("claims_simplicity")["verdict"] == "no_data").sum() == 10
    assert len(list(study.results.glob("figures/simplicity_fig*.png"))) == 2
