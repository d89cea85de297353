import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from dynacomp import InputError
from dynacomp.core.settings import load_settings
from dynacomp.io.checksums import compute_checksum
from dynacomp.io.downloads import fetch_file
from dynacomp.papers.config import StudyConfig
from dynacomp.papers.stephens.pursuit.gaze import read_gaze_table
from dynacomp.papers.stephens.spike_files import read_spikes
from dynacomp.papers.stephens.text_files import read_words
from synthetic_pursuit import TIME_S, build_gaze_table, simulate_pursuit

SPIKE_COUNTS = np.random.default_rng(0).poisson(0.5, (3, 20, 4))
GAZE = simulate_pursuit(3)[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_read_words_skips_gutenberg_text_in_any_encoding(tmp_path, encoding):
    book_path, word_list_path = tmp_path / "book.txt", tmp_path / "list.txt"
    text = "Free text\n*** START OF THIS BOOK ***\nEmma _said_ the café ends HERE.\n*** END OF that"
    book_path.write_text(text, encoding, newline="\r\n")
    word_list_path.write_text("Emma\nsaid\nEnds\nhere\n", encoding, newline="\r\n")
    assert read_words([book_path], 4) == ["emma", "said", "café", "ends", "here"]
    assert read_words([book_path], 4, word_list_path) == ["said", "here"]


def test_read_spikes_gives_same_result_for_arrays_and_tables(tmp_path):
    savemat(tmp_path / "cube.mat", {"counts": SPIKE_COUNTS.transpose(2, 0, 1), "bin": 0.02})
    np.save(tmp_path / "spins.npy", np.where(SPIKE_COUNTS, 1, -1).reshape(-1, 4))
    table = pd.DataFrame(SPIKE_COUNTS.reshape(-1, 4), pd.Index(np.arange(60) / 50, name="Time (s)"))
    table.add_prefix("cell ").to_csv(tmp_path / "table.csv", sep=";", decimal=",")
    spikes = read_spikes(tmp_path / "cube.mat", axes=["cell", "repeat", "bin"])
    np.testing.assert_array_equal(spikes, SPIKE_COUNTS > 0)
    for name in ("spins.npy", "table.csv"):
        np.testing.assert_array_equal(read_spikes(tmp_path / name, repeats=3), spikes)


@pytest.mark.parametrize(
    ("array", "options", "message_pattern"),
    [
        (SPIKE_COUNTS, {}, "in `axes`"),
        (SPIKE_COUNTS[0], {"axes": ["repeat", "bin", "cell"]}, "three axes"),
        (SPIKE_COUNTS[0] / 2, {}, "0.5, which is not a count"),
        (SPIKE_COUNTS[0], {"repeats": 3}, "not 3 equal repeats"),
    ],
)
def test_read_spikes_rejects_invalid_input(tmp_path, array, options, message_pattern):
    np.save(tmp_path / "spikes.npy", array)
    with pytest.raises(InputError, match=rf"spikes\.npy: .*{message_pattern}"):
        read_spikes(tmp_path / "spikes.npy", **options)


def test_read_gaze_table_converts_time_units_and_masks_missing_rows(tmp_path):
    table = (
        build_gaze_table(GAZE)
        .assign(time_s=lambda table: 1000 * table["time_s"], direction=180)
        .drop(50)
    )
    table.columns = ["Trial", "Time (ms)", "X (deg)", "Y (deg)", "Direction"]
    table.to_csv(tmp_path / "gaze.tsv", sep="\t", index=False)
    trials = read_gaze_table(tmp_path / "gaze.tsv")
    expected = GAZE.copy()
    expected[0, 50] = np.nan
    np.testing.assert_allclose(trials.gaze_deg, expected, atol=1e-5)
    np.testing.assert_allclose(trials.time_s, TIME_S, atol=1e-9)
    assert (trials.names, trials.direction_deg.tolist()) == (["1", "2", "3"], [180] * 3)


@pytest.mark.parametrize(
    ("corrupt_table", "message_pattern"),
    [
        (lambda table: table.rename(columns={"x_deg": "x_px"}), "no column x_deg"),
        (lambda table: table.assign(time_s=table["time_s"] + 1), "count time from the start"),
        (lambda table: table.assign(trial=1), "strictly increasing"),
        (lambda table: table.assign(speed=table.index), "176 values of speed"),
    ],
)
def test_read_gaze_table_rejects_invalid_input(tmp_path, corrupt_table, message_pattern):
    corrupt_table(build_gaze_table(GAZE)).to_csv(tmp_path / "gaze.csv", index=False)
    with pytest.raises(InputError, match=rf"gaze\.csv: .*{message_pattern}"):
        read_gaze_table(tmp_path / "gaze.csv")


def test_simplicity_settings_apply_public_defaults_only_to_public_data():
    user_settings = {"words": {"texts": ["mine.txt"]}, "retina": {"groups": 5}, "pursuit": None}
    settings = load_settings(StudyConfig, {"simplicity": user_settings}, "config").simplicity
    assert settings.words.word_list is None
    assert (settings.retina.groups, settings.retina.axes) == (5, ["repeat", "cell", "bin"])
    with pytest.raises(InputError, match="either `amplitudes` or `centerlines`"):
        load_settings(StudyConfig, {"simplicity": {"crawls": {"a": {}}}}, "config")


def test_fetch_downloads_numbered_series_atomically(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("DYNACOMP_CACHE", str(tmp_path / "cache"))
    (server_directory := tmp_path / "served").mkdir()
    for file_number in range(8, 12):
        (server_directory / f"{file_number:03}.png").write_text(str(file_number))
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=server_directory)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        base_url, output_directory = (
            f"http://127.0.0.1:{server.server_port}/",
            tmp_path / "downloads/frames",
        )
        for number_range, message_pattern in (
            ("{008..010}", "not the expected"),
            ("{008..012}", "failed"),
        ):
            with pytest.raises(InputError, match=message_pattern):
                fetch_file(
                    f"{base_url}{number_range}.png",
                    compute_checksum(server_directory),
                    output_directory,
                )
            assert not output_directory.exists()
        fetch_file(
            base_url + "{008..011}.png", compute_checksum(server_directory), output_directory
        )
        server.shutdown()
    assert (output_directory / "009.png").read_text() == "9"
