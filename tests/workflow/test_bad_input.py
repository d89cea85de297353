import pytest
import yaml

from dynacomp.core.settings import load_settings
from dynacomp.errors import InputError
from dynacomp.execution.config_strings import restore_config_strings
from dynacomp.papers.config import StudyConfig
from dynacomp.study.config import read_yaml
from dynacomp.study.locations import Locations
from dynacomp.study.site import Site
from studies import PROJECT, Study


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"latent_dim": [4]}, "unknown key 'latent_dim'; did you mean 'latent_dims'?"),
        ({"windows": {"stride": 5}}, "unknown key 'windows.stride'; did you mean 'stride_s'?"),
        ({"latent_dims": [1, 2]}, "ranking_dim is 4, which is not in latent_dims [1, 2]"),
        ({"seeds": [0, 0]}, "seeds is [0, 0]: lists a value twice"),
        ({"study": "../elsewhere"}, "study is '../elsewhere'"),
        ({"fit": {"noise_std": 0}}, "fit.noise_std is 0"),
    ],
)
def test_load_settings_names_invalid_setting(values, message):
    with pytest.raises(InputError) as error:
        load_settings(StudyConfig, values, "mine.yaml")
    assert f"mine.yaml: {message}" in str(error.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fit: {steps: 5}\nseeds: [0]\nfit: {hidden: 8}\n", "line 3: 'fit' is there twice"),
        ("fit:\n\tsteps: 5\n", "line 2: found character"),
        ("study: a\nunits:zscore\nseeds: [0]\n", "line 2: could not find expected ':'"),
        ("study:a\n", "with a space after the colon"),
    ],
)
def test_read_yaml_reports_syntax_error(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=f"mine.yaml.*{message}"):
        read_yaml(tmp_path / "mine.yaml")


def test_numeric_and_date_names_stay_strings(tmp_path):
    (tmp_path / "site.yaml").write_text("account: 0123\ncpu_partition: null\nfit_cores: 8\n")
    assert Site(**read_yaml(tmp_path / "site.yaml")) == Site(account="0123", fit_cores=8)
    assert StudyConfig(**yaml.safe_load("study: 2024-03-01")).study == "2024-03-01"


def test_study_name_keeps_spelling_and_validation_needs_no_sheet(tmp_path):
    (tmp_path / "config.yaml").write_text("study: 2024_01_05\nrecordings: none.tsv\n")
    assert "results/2024_01_05/" in Study(tmp_path).run_snakemake("validation", "--dry-run")
    assert restore_config_strings({"study": 20240105}, [], ["study=2024_01_05"]) == {
        "study": "2024_01_05"
    }
    file_values = [{"study": "010", "examples": ["1.10"]}]
    assert restore_config_strings({"study": 7, "examples": [1.1]}, file_values, []) == {
        "study": 7,
        "examples": ["1.10"],
    }


def test_find_file_uses_demo_sheet_only_for_demo_without_config(tmp_path, monkeypatch):
    def find_sheet(**values):
        config = StudyConfig(**values)
        return Locations(config, PROJECT).find_file(config.recordings)

    monkeypatch.chdir(tmp_path)
    assert find_sheet() == PROJECT / "config/recordings.tsv"
    assert find_sheet(study="mine", recordings="config/public.tsv").is_relative_to(PROJECT)
    with pytest.raises(InputError, match="restore the study's sheet"):
        find_sheet(study="mine")
    (tmp_path / "config").mkdir()
    (tmp_path / "config/config.yaml").write_text("study: demo")
    with pytest.raises(InputError, match="restore the study's sheet"):
        find_sheet()


def test_missing_file_is_reported_with_its_row_before_any_job(tmp_path):
    study = Study.create(tmp_path)
    (tmp_path / "worm1-red.csv").unlink()
    output = study.run_ranking(expect_success=False)
    assert "recordings.tsv, row 3: `red`: no such file: worm1-red.csv" in output
    assert "Traceback" not in output and not study.results.exists()


def test_keep_going_finishes_other_recordings_but_writes_no_partial_ranking(tmp_path):
    study = Study.create(tmp_path / "my study; $(touch oops)", worm_count=1)
    special_character_row = study.write_worm("it's a `worm` & {more}", seed=1)
    study.write_sheet([*study.read_sheet(), special_character_row])
    for path in study.directory.glob("worm0-*"):
        path.write_text("".join(path.read_text().splitlines(keepends=True)[:21]))
    output = study.run_ranking("--keep-going", expect_success=False)
    assert "worm0-path.csv" in output and "shorter than one 15 s window" in output
    assert "Traceback" not in output
    assert [path.name[:4] for path in study.results.glob("fits/*.nc")] == ["it_s"]
    assert not (study.results / "tables/ranking.tsv").exists()

    study.write_sheet([special_character_row])
    study.run_ranking()
    assert set(study.read_table("windows")["recording"]) == {special_character_row["recording"]}
    assert not [*tmp_path.rglob("oops")]
